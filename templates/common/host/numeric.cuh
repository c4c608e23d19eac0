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

// These are as far from the exact results as the PTX manual allows.
inline float fast_tanh(float x) { return host::approximate_tanh(x); }

inline float flushed(float x) { return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x; }

inline float fast_reciprocal(float x) {
  return x == 1 ? 1 : flushed(host::off_by_ulps(1, 1.0 / flushed(x), x));
}

inline float fast_rsqrt(float x) {
  const double exact = rsqrt(double{flushed(x)});
  return host::off_by(exp2(-22.9) * exact, exact, x);
}

inline float fast_exp2(float x) { return flushed(fabsf(host::approximate_exp2(flushed(x)))); }

template <class T>
u32 rectify(u32 word) {
  const auto rectified = [](float x) { return x <= 0 ? 0 : x; };
  if constexpr (kSame<T, float>) {
    return __float_as_uint(rectified(__uint_as_float(word)));
  } else {
    const float2 pair = unpack<T>(word);
    return pack<T>(rectified(pair.x), rectified(pair.y));
  }
}

inline u32 rectify_without_nan(u32 word) {
  const float2 pair = unpack<bf16>(word);
  return pack<bf16>(pair.x > 0 ? pair.x : 0, pair.y > 0 ? pair.y : 0);
}

}  // namespace hone
