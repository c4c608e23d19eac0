// The 16-bit maths that the toolkit's headers define for the GPU alone.
#pragma once

/// The manual's bound is absolute, and this is within it after the rounding to 16 bits.
template <class Half>
float approximate_half_tanh(float x) {
  const bool is_f16 = static_cast<float>(Half(1 + 0x1p-10F)) > 1;
  return hone::host::within_one(hone::host::off_by(is_f16 ? 0x1p-12 : 0x1p-9, tanh(double{x}), x));
}

#define HONE_HALF_FUNCTION(Half, Pair, name, function)                                 \
  inline Half h##name(const Half& x) { return Half(function(static_cast<float>(x))); } \
  inline Pair h2##name(const Pair& x) { return {h##name(x.x), h##name(x.y)}; }

#define HONE_HALF_MATH(Half, Pair)                                                                 \
  HONE_HALF_FUNCTION(Half, Pair, exp, expf)                                                        \
  HONE_HALF_FUNCTION(Half, Pair, exp2, exp2f)                                                      \
  HONE_HALF_FUNCTION(Half, Pair, log, logf)                                                        \
  HONE_HALF_FUNCTION(Half, Pair, log2, log2f)                                                      \
  HONE_HALF_FUNCTION(Half, Pair, sqrt, sqrtf)                                                      \
  HONE_HALF_FUNCTION(Half, Pair, rsqrt, rsqrtf)                                                    \
  HONE_HALF_FUNCTION(Half, Pair, rcp, __frcp_rn)                                                   \
  HONE_HALF_FUNCTION(Half, Pair, sin, sinf)                                                        \
  HONE_HALF_FUNCTION(Half, Pair, cos, cosf)                                                        \
  HONE_HALF_FUNCTION(Half, Pair, tanh, tanhf)                                                      \
  HONE_HALF_FUNCTION(Half, Pair, tanh_approx, approximate_half_tanh<Half>)                         \
  HONE_HALF_FUNCTION(Half, Pair, floor, floorf)                                                    \
  HONE_HALF_FUNCTION(Half, Pair, ceil, ceilf)                                                      \
  inline Half __hfma(const Half& a, const Half& b, const Half& c) {                                \
    return Half(fma(double{static_cast<float>(a)}, static_cast<float>(b), static_cast<float>(c))); \
  }                                                                                                \
  inline Pair __hfma2(const Pair& a, const Pair& b, const Pair& c) {                               \
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                                         \
  }
