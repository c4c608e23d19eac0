// Conversions between fp32 and the 16-bit floats, ReLU on packed words, and the special-function
// unit.
#pragma once

#include "common/types.cuh"

namespace hone {

/// Rounds two floats to nearest even and packs them into one word, `low` first.
template <class Half>
__device__ __forceinline__ u32 pack(float low, float high) {
  u32 word;
  if constexpr (kSame<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  }
  return word;
}

template <class Half>
__device__ __forceinline__ float2 unpack(u32 word) {
  if constexpr (kSame<Half, f16>) {
    float2 pair;
    asm("{ .reg .f16 low, high;\n"
        "  mov.b32 {low, high}, %2;\n"
        "  cvt.f32.f16 %0, low;\n"
        "  cvt.f32.f16 %1, high; }"
        : "=f"(pair.x), "=f"(pair.y)
        : "r"(word));
    return pair;
  } else {
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000U)};
  }
}

/// One instruction, with a relative error of at most 2^-11.
__device__ __forceinline__ float fast_tanh(float x) {
  float y;
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// Each is one instruction, good to 2 units in the last place. Subnormals count as zero.
__device__ __forceinline__ float fast_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float fast_rsqrt(float x) {
  float y;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float fast_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// The larger of zero and each number in a word. A NaN stays one.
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
