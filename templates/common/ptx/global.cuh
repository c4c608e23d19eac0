// Global memory with cache hints, and counters by which blocks signal to each other.
#pragma once

#include "common/types.cuh"

namespace hone {

/// Loads 16 bytes that nothing writes during this kernel, without keeping them in L1.
template <class Vector>
__device__ __forceinline__ Vector load_once(const Vector* source) {
  static_assert(sizeof(Vector) == 16);
  uint4 bits;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(source));
  Vector vector;
  memcpy(&vector, &bits, sizeof vector);
  return vector;
}

/// For an `if`, the compiler would put all the work on the value behind a branch.
__device__ __forceinline__ void store_if(bool condition, float* destination, float value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(condition ? 1 : 0),
      "l"(destination), "f"(value));
}

/// Whoever sees the new count through read_counter() also sees all that was written before this.
__device__ __forceinline__ void raise_counter(u32* counter, u32 by = 1) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(by) : "memory");
}

__device__ __forceinline__ u32 read_counter(const u32* counter) {
  u32 count;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}

/// Asks for the bytes around an address to be brought into L2.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// A whole warp asks for a range to be brought into L2. Start and size are multiples of 16 bytes.
__device__ __forceinline__ void warp_prefetch(const void* start, int bytes) {
  const int lane = static_cast<int>(threadIdx.x % 32);
#if __CUDA_ARCH__ >= 900
  if (lane == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  constexpr int kFetchBytes = 64;
  for (int offset = lane * kFetchBytes; offset < bytes; offset += 32 * kFetchBytes) {
    prefetch(static_cast<const u8*>(start) + offset);
  }
#endif
}

}  // namespace hone
