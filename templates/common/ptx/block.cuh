// A block's shared memory, barriers and registers, and its order among kernels.
#pragma once

#include "common/types.cuh"

namespace hone {

/// The launch's dynamic shared memory, aligned for the 128-byte swizzle.
__device__ __forceinline__ u8* dynamic_shared() {
  extern __shared__ __align__(1024) u8 memory[];
  return memory;
}

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// Dynamic shared memory as a struct. The whole warp calls this. Without the shuffle, sm_90 code
/// reads the block's rank in its cluster again, slowly, for nearly every use of the address.
template <class Shared>
__device__ __forceinline__ Shared& dynamic_shared_as() {
  const u32 address = __shfl_sync(~0U, shared_address(dynamic_shared()), 0);
  return *static_cast<Shared*>(__cvta_shared_to_generic(address));
}

/// As store_if() is for global memory.
__device__ __forceinline__ void store_shared_if(bool condition, float* destination, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.f32 [%1], %2; }" ::"r"(condition ? 1 : 0),
      "r"(shared_address(destination)), "f"(value)
      : "memory");
}

/// Like __syncthreads(), among the `threads` threads that name barrier `id` (1 to 15).
__device__ __forceinline__ void named_barrier_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// A whole warpgroup gives registers back to its block, down to kCount for each thread (sm_90a).
template <int kCount>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// A whole warpgroup waits until others have given back enough for it to have kCount.
template <int kCount>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// In a programmatic dependent launch (PDL), waits until the previous kernel has ended and its
/// writes are visible.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets a PDL launch start once every block has said so.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace hone
