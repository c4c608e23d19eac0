// The larger of zero and each number in a word, in one instruction (sm_80).
#pragma once

#include "common/types.cuh"

namespace hone {

/// A NaN stays one.
template <class T>
__device__ __forceinline__ u32 rectify(u32 word) {
  if constexpr (kSame<T, f16>) {
    asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
  } else if constexpr (kSame<T, bf16>) {
    asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
  } else {
    static_assert(kSame<T, float>);
    asm("max.NaN.f32 %0, %0, %1;" : "+r"(word) : "r"(0));
  }
  return word;
}

/// Of two bf16. A NaN becomes zero.
__device__ __forceinline__ u32 rectify_without_nan(u32 word) {
  asm("max.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(0));
  return word;
}

}  // namespace hone
