// The RWKV-7 recurrence on the tensor cores, 16 tokens at a time. chunk.cuh has the maths.
//
// A block takes one head of one sequence. One warpgroup keeps the state in its accumulators, with a
// value to a row, and takes it through the chunks in order. Further warps make those chunks
// meanwhile, each in a stage of its own.
//
// Constants: TYPE and STATE, as in wkv.cuh; PRODUCERS, the further warps; WGMMA, or else each warp
// multiplies by mma.
#pragma once

#include "common/pipeline/ring.cuh"
#include "rwkv7/wkv/kernels/state_tile.cuh"

namespace hone::rwkv7_op {

struct Shared {
  Chunk chunks[PRODUCERS];
  ChunkDecay decays[PRODUCERS];
  Ring<PRODUCERS> ring;
};
static_assert(sizeof(Shared) <= chunked_wkv_shared_bytes(PRODUCERS));

/// One head of one sequence. Each pointer is to its first token's first channel.
struct HeadInputs {
  const TYPE *r, *d, *k, *v, *neg_u, *u_a;
  int channels;
  int tokens;
};

/// A lane's part of a chunk's inputs.
class LoadedTokens {
 public:
  /// Starts to read the chunk from token `first`.
  __device__ __forceinline__ LoadedTokens(const HeadInputs& head, int first) {
    const int remaining = head.tokens - first;
    const auto at = [&](int time) { return i64{first + time} * head.channels; };
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const int time = own_time(index % 2);
      if (time >= remaining) continue;
      const i64 start = at(time) + own_octet(index / 2);
      raw_[index / 2][index % 2] = {Eight::load(head.r + start), Eight::load(head.d + start),
                                    Eight::load(head.k + start), Eight::load(head.neg_u + start),
                                    Eight::load(head.u_a + start)};
    }
    // The warps that hold the state read v themselves.
    if (lane_id() < min(remaining, kWkvChunk)) prefetch(head.v + at(lane_id()));
  }

  __device__ __forceinline__ PairInputs pair(int number) const {
    PairInputs in;
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const Raw& raw = raw_[0][index % 2];
      const int i = 2 * number + index / 2;
      in.of[index / 2][index % 2] = {raw.r(i), raw.d(i), raw.k(i), raw.neg_u(i), raw.u_a(i)};
    }
    return in;
  }

  __device__ __forceinline__ void next_half() {
    raw_[0][0] = raw_[1][0];
    raw_[0][1] = raw_[1][1];
  }

 private:
  using Eight = Packed<TYPE, 8>;

  struct Raw {
    Eight r, d, k, neg_u, u_a;
  };

  /// By the half of the head, and then the row.
  Raw raw_[2][2] = {};
};

__device__ __forceinline__ void make_chunks(Shared& shared, const HeadInputs& head, int stage) {
  for (RingPosition<PRODUCERS> at{stage, 0};; ++at.phase) {
    const int first = (at.phase * PRODUCERS + stage) * kWkvChunk;
    if (first >= head.tokens) return;
    LoadedTokens tokens(head, first);
    shared.ring.wait_until_empty(at);
    ChunkMaker(tokens, head.tokens - first).make(shared.chunks[stage], shared.decays[stage], [] {});
    if constexpr (WGMMA != 0) fence_shared_for_async();
    shared.ring.full(at).arrive();
  }
}

/// `out` is like the head's inputs.
__device__ __forceinline__ void take_chunks(Shared& shared, const HeadInputs& head, TYPE* out,
                                            STATE* state) {
  // Every instruction here lengthens the chain of chunks, so the addresses only step on.
  const i64 own = i64{StateTile::first_time()} * head.channels + StateTile::first_value();
  const TYPE* v = head.v + own;
  out += own;
  const auto fetch = [&](int remaining) {
    StateTile::Values values = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < remaining) values.of_token[i] = Packed<TYPE, 2>::load(v + i * head.channels);
    }
    v += kWkvChunk * head.channels;
    return values;
  };
  StateTile::Values coming = fetch(head.tokens - StateTile::first_time());
  StateTile tile;
  tile.load(state);
  RingPosition<PRODUCERS> at;
  for (int first = 0; first < head.tokens; first += kWkvChunk, at = at.after(1)) {
    const int remaining = head.tokens - first - StateTile::first_time();
    const StateTile::Values values = coming;
    coming = fetch(remaining - kWkvChunk);
    shared.ring.wait_until_full(at);
    tile.advance(shared.chunks[at.stage], shared.decays[at.stage], values, [&](int i, auto y) {
      if (i < remaining) Packed<TYPE, 2>::of(y).store(out + i * head.channels);
    });
    out += kWkvChunk * head.channels;
    shared.ring.release(at.stage);
  }
  tile.store(state);
}

extern "C" __global__ void __launch_bounds__(kWarpgroupThreads + 32 * PRODUCERS, 1)
    rwkv7_chunked_wkv(TYPE* out, const TYPE* r, const TYPE* d, const TYPE* k, const TYPE* v,
                      const TYPE* neg_u, const TYPE* u_a, STATE* state, int channels, int tokens) {
  const u32 heads = channels / kHead;
  const i64 start = i64{blockIdx.x / heads} * tokens * channels + blockIdx.x % heads * kHead;
  const HeadInputs head{r + start,     d + start,   k + start, v + start,
                        neg_u + start, u_a + start, channels,  tokens};
  auto& shared = dynamic_shared_as<Shared>();
  shared.ring.init<false>(32, kWarpgroupThreads);
  let_next_kernel_start();
  wait_for_previous_kernel();

  if (const int warp = warp_id(); warp >= 4) {
    make_chunks(shared, head, warp - 4);
  } else {
    take_chunks(shared, head, out + start, state + i64{blockIdx.x} * kHead * kHead);
  }
}

}  // namespace hone::rwkv7_op
