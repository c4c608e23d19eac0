// A thread's position in its warp, warpgroup, block and grid. Blocks are one-dimensional.
#pragma once

#include "common/layout.hpp"
#include "common/primitives.cuh"

namespace hone {

constexpr u32 kAllLanes = ~0U;

__device__ __forceinline__ int thread_id() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_id() { return static_cast<int>(threadIdx.x % 32); }

__device__ __forceinline__ u32 lanes_below() { return (1U << lane_id()) - 1; }

/// The shuffle tells the compiler that all lanes agree, so what follows from this can live in
/// uniform registers.
__device__ __forceinline__ int warp_id() { return __shfl_sync(kAllLanes, thread_id() / 32, 0); }

__device__ __forceinline__ bool leads_warpgroup() { return thread_id() % kWarpgroupThreads == 0; }

/// Like __syncthreads(), for one warpgroup. It uses named barrier 1 + `warpgroup`.
__device__ __forceinline__ void sync_warpgroup(int warpgroup) {
  named_barrier_sync(1 + warpgroup, kWarpgroupThreads);
}

/// Calls visit(i) for each i below `count`, spread over the whole grid.
template <class Visit>
__device__ __forceinline__ void for_each_index(i64 count, Visit visit) {
  const i64 threads = i64{gridDim.x} * blockDim.x;
  for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) visit(i);
}

}  // namespace hone
