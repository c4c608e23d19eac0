// Asynchronous copies from global to shared memory by each thread (cp.async, sm_80).
#pragma once

#include "common/ptx/mbarrier.cuh"

namespace hone {

/// Starts a copy of 16 bytes.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
               "l"(global)
               : "memory");
}

/// Each starts a copy of one value, or writes zeros and reads nothing.
__device__ __forceinline__ void copy_async_or_zero(float* shared, const float* global, bool reads) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(reads ? 4 : 0)
               : "memory");
}

__device__ __forceinline__ void copy_async_or_zero(uint4* shared, const uint4* global, bool reads) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(reads ? 16 : 0)
               : "memory");
}

/// Makes a group of this thread's copies since the last one.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all but the latest `kPending` of this thread's groups.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Arrives at the barrier once all of this thread's copies so far have landed.
__device__ __forceinline__ void arrive_after_copies(Mbarrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&barrier))
               : "memory");
}

}  // namespace hone
