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

/// Arrives at the barrier once all of this thread's copies so far have landed.
__device__ __forceinline__ void arrive_after_copies(Mbarrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&barrier))
               : "memory");
}

}  // namespace hone
