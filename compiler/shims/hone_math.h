// NVRTC has the functions built in, but neither the constants nor namespace std.
#pragma once

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// libcu++ defines INFINITY and NAN too, before CUDA 12.9 as what no constant expression can use.
// After each of the toolkit's headers, a user's file gets these back.
#define HONE_INFINITY __builtin_bit_cast(float, 0x7F800000)
#define HONE_NAN __builtin_bit_cast(float, 0x7FC00000)
#undef INFINITY
#undef NAN
#define INFINITY HONE_INFINITY
#define NAN HONE_NAN
#define HUGE_VALF HONE_INFINITY
#define HUGE_VAL static_cast<double>(HUGE_VALF)

// Each function, with its fp32 name too.
#define HONE_BOTH(name) ::name, ::name##f

namespace std {
using ::abs, ::isfinite, ::isinf, ::isnan, ::signbit;
using HONE_BOTH(acos), HONE_BOTH(acosh), HONE_BOTH(asin), HONE_BOTH(asinh), HONE_BOTH(atan),
    HONE_BOTH(atan2), HONE_BOTH(atanh), HONE_BOTH(cbrt), HONE_BOTH(ceil), HONE_BOTH(copysign),
    HONE_BOTH(cos), HONE_BOTH(cosh), HONE_BOTH(erf), HONE_BOTH(erfc), HONE_BOTH(exp),
    HONE_BOTH(exp2), HONE_BOTH(expm1), HONE_BOTH(fabs), HONE_BOTH(fdim), HONE_BOTH(floor),
    HONE_BOTH(fma), HONE_BOTH(fmax), HONE_BOTH(fmin), HONE_BOTH(fmod), HONE_BOTH(frexp),
    HONE_BOTH(hypot), HONE_BOTH(ilogb), HONE_BOTH(ldexp), HONE_BOTH(lgamma), HONE_BOTH(llrint),
    HONE_BOTH(llround), HONE_BOTH(log), HONE_BOTH(log10), HONE_BOTH(log1p), HONE_BOTH(log2),
    HONE_BOTH(logb), HONE_BOTH(lrint), HONE_BOTH(lround), HONE_BOTH(modf), HONE_BOTH(nearbyint),
    HONE_BOTH(nextafter), HONE_BOTH(pow), HONE_BOTH(remainder), HONE_BOTH(remquo), HONE_BOTH(rint),
    HONE_BOTH(round), HONE_BOTH(scalbln), HONE_BOTH(scalbn), HONE_BOTH(sin), HONE_BOTH(sinh),
    HONE_BOTH(sqrt), HONE_BOTH(tan), HONE_BOTH(tanh), HONE_BOTH(tgamma), HONE_BOTH(trunc);
}  // namespace std

#undef HONE_BOTH
