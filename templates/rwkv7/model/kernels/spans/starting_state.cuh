// The layouts in which spans hand on their results, and the product Y + Q S' on those.
//
// Lane 4g + q has rows g and g + 8 of its warp's 16, and of each half of a head the 8 channels from
// 8q on, as in chunk.cuh.
#pragma once

#include "rwkv7/wkv/kernels/chunk.cuh"

namespace hone::rwkv7_op {

using Quad = Packed<float, 4>;
using Sixteen = Packed<float, 16>;

/// Where a channel lies in a row of Y, Q, N' or M', so that neighbouring lanes read neighbours.
__device__ __forceinline__ int stored_channel(int channel) {
  return (channel & 35) | (channel & 4) << 2 | (channel & 24) >> 1;
}

/// The lane's channels of such a row.
__device__ __forceinline__ Sixteen load_row(const float* row) {
  Quad quads[4];
#pragma unroll
  for (int n = 0; n < 4; ++n) quads[n] = Quad::load(row + 16 * n + lane_id() % 4 * 4);
  return Sixteen::of([&](int i) { return quads[i / 4](i % 4); });
}

/// S as the right operand of mma, with each quad of keys where one lane reads it.
class StartingState {
 public:
  static constexpr int kQuads = kHead * kHead / 4;

  /// The keys from `key` on, which is a multiple of 4.
  __device__ __forceinline__ Quad& quad(int value, int key) {
    const int step = key / kHalfHead * 2 + key / 4 % 2;
    const int lane = value / 8 % 4 * 8 + value % 2 * 4 + key / 8 % 4;
    return quads_[place(value / kHalfHead * 4 + value % 8 / 2, step, lane)];
  }

  /// kThreads threads call this, which are neighbours.
  template <int kThreads>
  __device__ __forceinline__ void copy_from(const StartingState& other) {
    Quad own[kQuads / kThreads];
#pragma unroll
    for (int n = 0; n < kQuads / kThreads; ++n)
      own[n] = other.quads_[n * kThreads + thread_id() % kThreads];
#pragma unroll
    for (int n = 0; n < kQuads / kThreads; ++n)
      quads_[n * kThreads + thread_id() % kThreads] = own[n];
  }

  /// The same from global to shared memory, with no registers.
  template <int kThreads>
  __device__ __forceinline__ void copy_async_from(const StartingState& other) {
#pragma unroll
    for (int n = 0; n < kQuads; n += kThreads)
      copy_async(&quads_[n + thread_id() % kThreads], &other.quads_[n + thread_id() % kThreads]);
    commit_copies();
    wait_for_copies<0>();
  }

  /// y += q S', by a warp.
  __device__ __forceinline__ void correct(Sixteen (&y)[2], const Sixteen (&q)[2]) const {
    Accumulator<kHead> acc;
#pragma unroll
    for (int i = 0; i < 32; ++i) acc[i / 4][i % 4] = y[i / 2 % 2](i / 4 * 2 + i % 2);
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      // This makes up for the cuts of both operands.
      const auto word = [&](int half, int i) {
        return __float_as_uint(kBeforeCut * kBeforeCut * q[half](4 * step + i));
      };
#pragma unroll
      for (int octet = 0; octet < 8; ++octet) {
        const Quad s = quads_[place(octet, step, lane_id())];
        mma_tf32(acc[octet], {word(0, 0), word(1, 0), word(0, 1), word(1, 1)}, s(0), s(1));
        mma_tf32(acc[octet], {word(0, 2), word(1, 2), word(0, 3), word(1, 3)}, s(2), s(3));
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half)
      y[half] = Sixteen::of([&](int i) { return acc[i / 2][2 * half + i % 2]; });
  }

 private:
  /// The lanes are shuffled so that a warp which writes some rows of S' meets no bank twice.
  __device__ __forceinline__ static int place(int octet, int step, int lane) {
    return (4 * octet + step) * 32 + (lane ^ lane / 8 ^ step % 2 * 4);
  }

  Quad quads_[kQuads];
};

__device__ __forceinline__ StartingState& as_state(float* start) {
  return *reinterpret_cast<StartingState*>(start);
}

}  // namespace hone::rwkv7_op
