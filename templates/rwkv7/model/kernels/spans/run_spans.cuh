// The time mix's gates and the chunked wkv, for each span on its own. layout.hpp has the maths.
//
// A block takes one span. PRODUCERS warps work out the gates and make the chunks, each in a stage
// of its own. One warpgroup takes the state through those chunks, and another the identity matrix.
//
// Constants: as in span.cuh and state_tile.cuh; STATE; PRODUCERS.
#include "common/pipeline/ring.cuh"
#include "rwkv7/model/kernels/spans/gated_tokens.cuh"
#include "rwkv7/model/kernels/spans/starting_state.cuh"
#include "rwkv7/wkv/kernels/state_tile.cuh"

namespace hone::rwkv7_op {

constexpr int kConsumerWarps = 4 * span_consumers(SPANS);

/// A chunk's v. The tokens that a warp reads at once are shifted to other banks.
struct alignas(16) ChunkValues {
  TYPE of_time[kWkvChunk][kHead];

  __device__ __forceinline__ TYPE* at(int time, int channel) {
    return &of_time[time][channel ^ time / 4 * 16];
  }
};

struct Shared {
  Chunk chunks[PRODUCERS];
  ChunkValues values[PRODUCERS];
  ChunkDecay decays[PRODUCERS];
  HeadVectors vectors;
  Ring<PRODUCERS> ring;
};
static_assert(sizeof(Shared) <= span_shared_bytes(PRODUCERS));

/// `v` and `bonuses` start at the span's first token and its head.
__device__ __forceinline__ void make_chunks(Shared& shared, const SpanInputs& in, TYPE* v,
                                            float* bonuses, int tokens, int stage) {
  for (RingPosition<PRODUCERS> at{stage, 0};; ++at.phase) {
    const int first = (at.phase * PRODUCERS + stage) * kWkvChunk;
    const int remaining = tokens - first;
    if (remaining <= 0) return;
    GatedKeys keys(shared.vectors, in, first, remaining);
    GatedValues values = {};
    shared.ring.wait_until_empty(at);
    keys.park(reinterpret_cast<Eight*>(&shared.values[stage]), in, first, remaining);
    ChunkMaker(keys, remaining).make(shared.chunks[stage], shared.decays[stage], [&] {
      values = GatedValues::load(in, first, remaining);
    });
    Eight mixed[4];
#pragma unroll
    for (int index = 0; index < 4; ++index) mixed[index] = values.mixed(index, shared.vectors);
#pragma unroll
    for (int index = 0; index < 4; ++index)
      mixed[index].store(shared.values[stage].at(own_time(index % 2), own_octet(index / 2)));
    if constexpr (WGMMA != 0) fence_shared_for_async();
    shared.ring.full(at).arrive();
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      if (const int time = own_time(index % 2); time < remaining)
        mixed[index].store(v + i64{first + time} * CHANNELS + own_octet(index / 2));
    }
    const float sums[] = {keys.bonus(0), keys.bonus(1)};
    if (const int row = lane_id() % 4; row < 2 && own_time(row) < remaining)
      bonuses[i64{first + own_time(row)} * kHeads] = row == 0 ? sums[0] : sums[1];
  }
}

/// `out` starts at the span's first token and channel.
template <bool kHasValues>
__device__ __forceinline__ void take_chunks(Shared& shared, StateTile& tile, float* out,
                                            int tokens) {
  out += StateTile::first_time() * CHANNELS + stored_channel(StateTile::first_value());
  RingPosition<PRODUCERS> at;
  for (int first = 0; first < tokens; first += kWkvChunk, at = at.after(1)) {
    const int remaining = tokens - first - StateTile::first_time();
    shared.ring.wait_until_full(at);
    StateTile::Values values = {};
#pragma unroll
    for (int i = 0; i < 4 && kHasValues; ++i) {
      values.of_token[i] = Packed<TYPE, 2>::load(
          shared.values[at.stage].at(StateTile::first_time(), StateTile::first_value()) +
          i * kHead);
    }
    tile.advance<kHasValues>(shared.chunks[at.stage], shared.decays[at.stage], values,
                             [&](int i, auto y) {
                               if (i < remaining) Packed<float, 2>::of(y).store(out + i * CHANNELS);
                             });
    out += kWkvChunk * CHANNELS;
    shared.ring.release(at.stage);
  }
}

__device__ __forceinline__ void store_transposed(StateTile& tile, float (&matrix)[kHead][kHead]) {
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    Packed<float, 2>::of([&](int row) {
      return tile.at(row, i);
    }).store(&matrix[own_octet(i / 8) + i % 8][stored_channel(StateTile::first_value())]);
  }
}

__device__ __forceinline__ void store_start(StateTile& tile, StartingState& start) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int first = i / 2 * 4;
    start.quad(StateTile::first_value() + i % 2, own_octet(first / 8) + first % 8) =
        Quad::of([&](int j) { return tile.at(i % 2, first + j); });
  }
}

/// Writes Y to `y` and Q to `q`, and v and the bonuses for rwkv7_finish_spans. A sequence's only
/// span also replaces its state. Nothing else in a pass touches the state or the table, so it reads
/// them before the previous kernel has ended.
extern "C" __global__ void __launch_bounds__(32 * (kConsumerWarps + PRODUCERS), 1)
    rwkv7_run_spans(float* y, float* q, TYPE* v, float* bonuses, SpanStates* states, STATE* heads,
                    const TYPE* projected, const TYPE* v_first, const TYPE* lifted,
                    const TYPE* layer, const Sequence* sequences, i64 slot_size, i64 elements) {
  auto& shared = dynamic_shared_as<Shared>();
  let_next_kernel_start();
  const Span span(sequences, static_cast<int>(blockIdx.x));
  if (thread_id() < kHead) shared.vectors.load(layer, span.first_channel);
  shared.ring.init<false>(32, 32 * (span.index == 0 ? 4 : kConsumerWarps));
  const int warp = warp_id();
  if (span.tokens <= 0) return wait_for_previous_kernel();

  if (warp >= kConsumerWarps) {
    wait_for_previous_kernel();
    make_chunks(shared,
                {projected + span.start, v_first + span.start, lifted + span.start, elements},
                v + span.start, bonuses + span.start / kHead, span.tokens, warp - kConsumerWarps);
  } else if (warp < 4) {
    const int exponent = state_exponent(layer);
    StateTile tile;
    if (span.index == 0) tile.load(span.state(heads, slot_size), power_of_two(-exponent));
    wait_for_previous_kernel();
    take_chunks<true>(shared, tile, y + span.start, span.tokens);
    if (span.index > 0) {
      store_transposed(tile, states[blockIdx.x].local);
    } else if (SPANS == 1 || span.is_last) {
      tile.store(span.state(heads, slot_size), power_of_two(exponent));
    } else {
      store_start(tile, as_state(states[blockIdx.x + 1].start));
    }
  } else if (span.index > 0) {
    StateTile tile;
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int key = own_octet(i % 16 / 8) + i % 8;
      tile.at(i / 16, i % 16) = key == StateTile::first_value() + i / 16 ? 1 : 0;
    }
    wait_for_previous_kernel();
    take_chunks<false>(shared, tile, q + span.start, span.tokens);
    store_transposed(tile, states[blockIdx.x].transition);
  }
}

}  // namespace hone::rwkv7_op
