// CUDA's fast intrinsics, each as far from the exact result as NVIDIA's manuals allow.
#pragma once

#include <math.h>

namespace hone::host {

/// The float that is furthest from `exact` within `error`. As with the hardware's tables, the side
/// is the same on every run and for neighbouring arguments, so the errors in a sum do not cancel.
inline float off_by(double error, double exact, float argument) {
  const auto rounded = static_cast<float>(exact);
  if (argument == 0 || !isfinite(argument) || !isfinite(rounded)) return rounded;
  const unsigned interval = __builtin_bit_cast(unsigned, argument) >> 19;
  const auto off = static_cast<float>(interval * 0x9E3779B9U >> 31 ? exact + error : exact - error);
  return fabs(off - exact) > error ? nextafterf(off, rounded) : off;
}

/// Counted from the correctly rounded result. Zero stays zero.
inline float off_by_ulps(double ulps, double exact, float argument) {
  const float rounded = static_cast<float>(exact);
  const double ulp = fabsf(rounded) - nextafterf(fabsf(rounded), 0);
  return off_by(ulps * ulp, rounded, argument);
}

inline float within_one(float x) { return fabsf(x) > 1 ? copysignf(1, x) : x; }

/// Near 1 the error of a logarithm is absolute.
inline float approximate_log(double exact, float x, double near_one, int ulps) {
  if (x == 1) return 0;
  return x >= 0.5F && x <= 2 ? off_by(near_one, exact, x) : off_by_ulps(ulps, exact, x);
}

/// The manuals give no bound past pi. There the rounding of the angle makes it grow.
inline float approximate_wave(double exact, float x, double error) {
  return within_one(off_by(error * fmax(1, fabsf(x) / M_PI), exact, x));
}

inline float approximate_exp2(float x) { return off_by_ulps(2, exp2(double{x}), x); }
inline float approximate_exp(float x) {
  return fabsf(off_by_ulps(2 + floor(fabs(1.173 * x)), exp(double{x}), x));
}
inline float approximate_exp10(float x) {
  return fabsf(off_by_ulps(2 + floor(fabs(2.97 * x)), pow(10, double{x}), x));
}
inline float approximate_ln(float x) { return approximate_log(log(double{x}), x, exp2(-21.41), 3); }
inline float approximate_log2(float x) { return approximate_log(log2(double{x}), x, 0x1p-22, 2); }
inline float approximate_log10(float x) { return approximate_log(log10(double{x}), x, 0x1p-24, 3); }
inline float approximate_pow(float x, float y) { return approximate_exp2(y * approximate_log2(x)); }
inline float approximate_sin(float x) { return approximate_wave(sin(double{x}), x, exp2(-21.41)); }
inline float approximate_cos(float x) { return approximate_wave(cos(double{x}), x, exp2(-21.19)); }
inline float approximate_tan(float x) { return approximate_sin(x) * (1 / approximate_cos(x)); }

inline void approximate_sincos(float x, float* sine, float* cosine) {
  *sine = approximate_sin(x);
  *cosine = approximate_cos(x);
}

inline float approximate_tanh(float x) {
  const double exact = tanh(double{x});
  return within_one(off_by(0x1p-11 * fabs(exact), exact, x));
}

}  // namespace hone::host

// The C library declares these names for itself.
#define __expf ::hone::host::approximate_exp
#define __exp10f ::hone::host::approximate_exp10
#define __logf ::hone::host::approximate_ln
#define __log2f ::hone::host::approximate_log2
#define __log10f ::hone::host::approximate_log10
#define __sinf ::hone::host::approximate_sin
#define __cosf ::hone::host::approximate_cos
#define __tanf ::hone::host::approximate_tan
#define __tanhf ::hone::host::approximate_tanh
#define __sincosf ::hone::host::approximate_sincos
#define __powf ::hone::host::approximate_pow

inline float rsqrtf(float x) { return hone::host::off_by_ulps(2, 1 / sqrt(double{x}), x); }
inline float rsqrt(float x) { return rsqrtf(x); }

/// It multiplies by a reciprocal, which for the largest divisors is zero.
inline float __fdividef(float a, float b) {
  return fabsf(b) > 0x1p126F ? a * copysignf(0, b) : hone::host::off_by_ulps(2, double{a} / b, b);
}
