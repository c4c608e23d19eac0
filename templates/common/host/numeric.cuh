// The host device's twin of ptx/numeric.cuh.
#pragma once

#include "common/types.cuh"
#include "core/half_floats.hpp"

namespace hone {

template <class Half>
u32 pack(float low, float high) {
  const auto narrow = kSame<Half, f16> ? narrow_f16 : narrow_bf16;
  return narrow(low) | u32{narrow(high)} << 16;
}

template <class Half>
float2 unpack(u32 word) {
  const auto widen = kSame<Half, f16> ? widen_f16 : widen_bf16;
  return {widen(word & 0xFFFF), widen(word >> 16)};
}

inline float fast_tanh(float x) { return tanhf(x); }

inline float flushed(float x) { return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x; }

inline float fast_reciprocal(float x) { return flushed(1 / flushed(x)); }
inline float fast_rsqrt(float x) { return rsqrtf(flushed(x)); }
inline float fast_exp2(float x) { return flushed(exp2f(x)); }

}  // namespace hone
