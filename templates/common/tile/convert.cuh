// Single elements of any type, to and from fp32, and the scales that keep them in range.
#pragma once

#include "common/primitives.cuh"

namespace hone {

template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;

template <class T>
__device__ __forceinline__ T from_float(float value) {
  if constexpr (kIsHalf<T>) {
    return {static_cast<u16>(pack<T>(value, 0))};
  } else {
    return static_cast<T>(value);
  }
}

template <class T>
__device__ __forceinline__ float to_float(T value) {
  if constexpr (kIsHalf<T>) {
    return unpack<T>(value.bits).x;
  } else {
    return static_cast<float>(value);
  }
}

template <class To, class From>
__device__ __forceinline__ To converted(From value) {
  if constexpr (kIsHalf<To> || kIsHalf<From>) {
    return from_float<To>(to_float(value));
  } else {
    return static_cast<To>(value);
  }
}

/// For exponents from -126 to 127. Scaling by it is exact.
__device__ __forceinline__ float power_of_two(int exponent) {
  return __int_as_float((127 + exponent) << 23);
}

/// Of a positive number that is not subnormal.
__device__ __forceinline__ float power_of_two_below(float x) {
  return __uint_as_float(__float_as_uint(x) & 0x7F800000);
}

}  // namespace hone
