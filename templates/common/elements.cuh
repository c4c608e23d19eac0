// Single elements of any type, to and from the type that sums are done in.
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

/// Packs two floats, and leaves in them what the rounding lost.
template <class Half>
__device__ __forceinline__ u32 take_part(float& low, float& high) {
  const u32 word = pack<Half>(low, high);
  const float2 taken = unpack<Half>(word);
  low -= taken.x;
  high -= taken.y;
  return word;
}

}  // namespace hone
