// A head's state in a warpgroup's accumulators, with a value to a row, and a chunk's step on it.
//
// Constants: TYPE; WGMMA, or else each warp multiplies by mma.
#pragma once

#include "common/mma/warpgroup.cuh"
#include "rwkv7/wkv/kernels/chunk.cuh"

namespace hone::rwkv7_op {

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

  __device__ __forceinline__ static int first_value() {
    return thread_id() % kWarpgroupThreads / 4 * 2;
  }
  __device__ __forceinline__ static int first_time() { return lane_id() % 4 * 4; }

  template <class State>
  __device__ __forceinline__ void load(const State* head, float scale = 1) {
    for_each_run([&](int offset, auto at) {
      const auto run = Packed<State, 8>::load(head + offset);
#pragma unroll
      for (int i = 0; i < 8; ++i) at(i) = scale * run(i);
    });
  }

  template <class State>
  __device__ __forceinline__ void store(State* head, float scale = 1) {
    for_each_run([&](int offset, auto at) {
      Packed<State, 8>::of([&](int i) { return scale * at(i); }).store(head + offset);
    });
  }

  /// Of one of the lane's 2 values and 16 keys.
  __device__ __forceinline__ float& at(int row, int key) {
    return state_[key / 2][2 * row + key % 2];
  }

  /// Calls put(i, its two outputs by index) for each of the lane's tokens. Without kHasValues, the
  /// values count as zeros.
  template <bool kHasValues = true, class Put>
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
          if constexpr (kHasValues) {
            add_product(read, v, chunk.mixes, 0);
            add_product(state_, v, chunk.writes, 0);
          }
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
      put(i, [&](int row) { return read[2 + i % 2][2 * row + i / 2] + y[i % 2][2 * row + i / 2]; });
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

  Accumulator<kHead> state_ = {};
};

}  // namespace hone::rwkv7_op
