// Reductions over lanes of a warp, or over a block. A row of an accumulator lies in 4 lanes.
#pragma once

#include "common/thread.cuh"

namespace hone {

/// Every lane gets the sum over its aligned run of kLanes lanes.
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
