// Words of global memory that one block writes while others read them. Each word is seen whole, but
// in no order with any other.
#pragma once

#include "common/types.cuh"

namespace hone {

__device__ __forceinline__ uint4 load_relaxed(const uint4* source) {
  uint4 words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(source)
               : "memory");
  return words;
}

__device__ __forceinline__ void store_relaxed(u32* destination, u32 word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(destination), "r"(word) : "memory");
}

__device__ __forceinline__ void store_relaxed(uint4* destination, uint4 words) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(destination),
               "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
               : "memory");
}

}  // namespace hone
