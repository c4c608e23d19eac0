// Single elements of any type, to and from fp32.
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

}  // namespace hone
