// A thread's place in its block and grid, and reductions over a warp or a block.
#pragma once

#include "common/pieces.hpp"
#include "common/primitives.cuh"

namespace hone {

constexpr u32 kAllLanes = ~0U;

__device__ __forceinline__ int thread_id() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_id() { return static_cast<int>(threadIdx.x % 32); }

__device__ __forceinline__ u32 lanes_below() { return (1U << lane_id()) - 1; }

/// The shuffle tells the compiler that all lanes agree, so what follows from this can live in
/// uniform registers.
__device__ __forceinline__ int warp_id() { return __shfl_sync(kAllLanes, thread_id() / 32, 0); }

/// Calls visit(i) for each i below `count`, spread over the whole grid.
template <class Visit>
__device__ __forceinline__ void for_each_index(i64 count, Visit visit) {
  const i64 threads = i64{gridDim.x} * blockDim.x;
  for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) visit(i);
}

/// Every lane gets the sum over its aligned group of kLanes lanes.
template <int kLanes = 32, class T>
__device__ __forceinline__ T sum_over_lanes(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

template <int kLanes = 32>
__device__ __forceinline__ float max_over_lanes(float value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// Of values that are not negative. The whole block calls this, once.
__device__ __forceinline__ float max_over_block(float value) {
  __shared__ float of_warps[32];
  value = max_over_lanes(value);
  if (lane_id() == 0) of_warps[thread_id() / 32] = value;
  __syncthreads();
  return max_over_lanes(lane_id() < static_cast<int>(blockDim.x / 32) ? of_warps[lane_id()] : 0);
}

}  // namespace hone
