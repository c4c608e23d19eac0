// The RWKV-7 recurrence on the tensor cores, 16 tokens at a time. chunk.cuh has the maths.
//
// A block takes one head of one sequence. One warpgroup keeps the state in its accumulators, with a
// value to a row, and takes it through the chunks in order. Further warps make those chunks
// meanwhile, each in a stage of its own.
//
// Constants: TYPE, STATE, OUT and SCALED, as in wkv.cuh; PRODUCERS, the further warps; WGMMA, or
// else each warp multiplies by mma.
#pragma once

#include "common/mma/warpgroup.cuh"
#include "common/pipeline/ring.cuh"
#include "rwkv7/wkv/kernels/chunk.cuh"

namespace hone::rwkv7_op {

struct Shared {
  Chunk chunks[PRODUCERS];
  ChunkDecay decays[PRODUCERS];
  Ring<PRODUCERS> ring;
};
static_assert(sizeof(Shared) <= chunked_wkv_shared_bytes(PRODUCERS));

/// A left operand in TF32, of 8 kSteps columns.
template <int kSteps>
struct LeftOperand {
  Fragment steps[kSteps];

  /// An accumulator's first columns. See k_of().
  template <int kOctets>
  __device__ __forceinline__ static LeftOperand of(const float (&acc)[kOctets][4]) {
    LeftOperand operand;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      operand.steps[i / 4].words[i % 4] =
          __float_as_uint(kBeforeCut * acc[i / 4][i % 2 * 2 + i / 2 % 2]);
    }
    return operand;
  }
};

/// acc += a times the transpose of b's columns from 8 `first_step` on. Call it within multiply().
template <int kSteps, int kN, int kK>
__device__ __forceinline__ void add_product(Accumulator<kN>& acc, const LeftOperand<kSteps>& a,
                                            const SharedTile<float, kN, kK>& b, int first_step) {
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const int step = first_step + i;
    if constexpr (WGMMA != 0) {
      warpgroup_product(acc, a.steps[i], b, step);
    } else {
      const u8* row =
          b.bytes() + step / 4 * kN * kSwizzleBytes +
          swizzled(lane_id() / 16 * 8 + lane_id() % 8, step % 4 * 2 + lane_id() / 8 % 2);
#pragma unroll
      for (int octet = 0; octet < kN / 8; octet += 2) {
        const Fragment block = load_matrices(row + octet * 8 * kSwizzleBytes);
        const auto word = [&](int index) { return __uint_as_float(block.words[index]); };
        mma_tf32(acc[octet], a.steps[i], word(0), word(1));
        mma_tf32(acc[octet + 1], a.steps[i], word(2), word(3));
      }
    }
  }
}

/// Runs products into these accumulators, and waits for them.
template <class Products, class... Accumulators>
__device__ __forceinline__ void multiply(Products products, Accumulators&... accumulators) {
  if constexpr (WGMMA != 0) {
    (pin_registers(accumulators), ...);
    wgmma_fence();
    products();
    wgmma_commit();
    wgmma_wait<0>();
    (pin_registers(accumulators), ...);
  } else {
    products();
  }
}

/// A head's state over a warpgroup. A lane has two neighbouring values, and 16 keys of each.
class StateTile {
 public:
  /// A lane's values for each of its four tokens, which are neighbours in time.
  struct Values {
    Packed<TYPE, 2> of_token[4];
  };

  __device__ __forceinline__ static int first_value() { return thread_id() / 4 * 2; }
  __device__ __forceinline__ static int first_time() { return lane_id() % 4 * 4; }

  __device__ __forceinline__ StateTile(const STATE* head, float scale) {
    for_each_run([&](int offset, auto at) {
      const auto run = Packed<STATE, 8>::load(head + offset);
#pragma unroll
      for (int i = 0; i < 8; ++i) at(i) = scale * run(i);
    });
  }

  __device__ __forceinline__ void store(STATE* head, float scale) {
    for_each_run([&](int offset, auto at) {
      Packed<STATE, 8>::of([&](int i) { return scale * at(i); }).store(head + offset);
    });
  }

  /// Calls put(i, the two outputs) for each of the lane's tokens.
  template <class Put>
  __device__ __forceinline__ void advance(Chunk& chunk, const ChunkDecay& decay,
                                          const Values& values, Put put) {
    LeftOperand<2> v;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      v.steps[i / 4].words[i % 4] = __float_as_uint(values.of_token[(i & 2) + i / 4](i % 2));

    // What A and R read, before any of this chunk's U.
    Accumulator<2 * kWkvChunk> read = {};
    const auto before = LeftOperand<kHead / 8>::of(state_);
    multiply(
        [&] {
          add_product(read, before, chunk.reads, 0);
          add_product(read, v, chunk.mixes, 0);
          add_product(state_, v, chunk.writes, 0);
        },
        read, state_);

    Accumulator<kWkvChunk> solved = {};
    const auto unsolved = LeftOperand<2>::of(read);
    multiply([&] { add_product(solved, unsolved, chunk.mixes.rows<kWkvChunk>(0), 2); }, solved);

    // To go on in a part of `read` would make ptxas serialise all the wgmmas.
    Accumulator<kWkvChunk> y = {};
    const auto u = LeftOperand<2>::of(solved);
    multiply(
        [&] {
          add_product(state_, u, chunk.writes, 2);
          add_product(y, u, chunk.mixes.rows<kWkvChunk>(1), 2);
        },
        state_, y);

    for_each_run([&](int offset, auto at) {
      const auto factors = Packed<float, 8>::load(decay.of_channel + offset % kHead);
#pragma unroll
      for (int i = 0; i < 8; ++i) at(i) *= factors(i);
    });
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      put(i, Packed<OUT, 2>::of([&](int row) {
            return read[2 + i % 2][2 * row + i / 2] + y[i % 2][2 * row + i / 2];
          }));
    }
  }

 private:
  /// Calls visit(its offset in the head, its elements by index) for each of the lane's runs of 8.
  template <class Visit>
  __device__ __forceinline__ void for_each_run(Visit visit) {
#pragma unroll
    for (int run = 0; run < 4; ++run) {
      const int row = run % 2;
      const int half = run / 2;
      visit((first_value() + row) * kHead + half * kHalfHead + lane_id() % 4 * 8,
            [&](int i) -> float& { return state_[4 * half + i / 2][2 * row + i % 2]; });
    }
  }

  Accumulator<kHead> state_;
};

__device__ __forceinline__ void make_chunks(Shared& shared, const HeadInputs<TYPE>& head,
                                            int stage) {
  for (RingPosition<PRODUCERS> at{stage, 0};; ++at.phase) {
    const int first = (at.phase * PRODUCERS + stage) * kWkvChunk;
    if (first >= head.tokens) return;
    const ChunkMaker<TYPE> maker(head, first);
    shared.ring.wait_until_empty(at);
    maker.make(shared.chunks[stage], shared.decays[stage]);
    if constexpr (WGMMA != 0) fence_shared_for_async();
    __syncwarp();
    if (lane_id() == 0) shared.ring.full(at).arrive();
  }
}

/// `out` is like the head's inputs. The state is worked on divided by 2 to the `exponent`.
__device__ __forceinline__ void take_chunks(Shared& shared, const HeadInputs<TYPE>& head, OUT* out,
                                            STATE* state, int exponent) {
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
  StateTile tile(state, power_of_two(-exponent));
  RingPosition<PRODUCERS> at;
  for (int first = 0; first < head.tokens; first += kWkvChunk, at = at.after(1)) {
    const int remaining = head.tokens - first - StateTile::first_time();
    const StateTile::Values values = coming;
    coming = fetch(remaining - kWkvChunk);
    shared.ring.wait_until_full(at);
    tile.advance(shared.chunks[at.stage], shared.decays[at.stage], values,
                 [&](int i, const Packed<OUT, 2>& y) {
                   if (i < remaining) y.store(out + i * head.channels);
                 });
    out += kWkvChunk * head.channels;
    __syncwarp();
    shared.ring.release_as_warp(at.stage);
  }
  tile.store(state, power_of_two(exponent));
}

/// Its arguments are those of rwkv7_wkv.
extern "C" __global__ void __launch_bounds__(kWarpgroupThreads + 32 * PRODUCERS, 1)
    rwkv7_chunked_wkv(OUT* out, const TYPE* r, const TYPE* d, const TYPE* k, const TYPE* v,
                      const TYPE* neg_u, const TYPE* u_a, STATE* state, const Sequence* sequences,
                      const int* exponents, i64 slot_size, int channels, int even_tokens) {
  const u32 heads = channels / kHead;
  const auto number = static_cast<int>(blockIdx.x / heads);
  const auto head_channel = static_cast<int>(blockIdx.x % heads) * kHead;
  const Sequence sequence =
      even_tokens > 0 ? Sequence{number * even_tokens, even_tokens, number} : sequences[number];
  const i64 start = i64{sequence.first_row} * channels + head_channel;
  const HeadInputs<TYPE> head{r + start,     d + start,   k + start, v + start,
                              neg_u + start, u_a + start, channels,  sequence.length};
  auto& shared = dynamic_shared_as<Shared>();
  shared.ring.init<false>(1, 4);
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (head.tokens == 0) return;

  if (const int warp = warp_id(); warp >= 4) {
    make_chunks(shared, head, warp - 4);
  } else {
    take_chunks(shared, head, out + start, state + sequence.slot * slot_size + head_channel * kHead,
                SCALED != 0 ? exponents[0] + exponents[1] : 0);
  }
}

}  // namespace hone::rwkv7_op
