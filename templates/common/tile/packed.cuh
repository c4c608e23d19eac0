// Neighbouring elements that move as one access.
#pragma once

#include "common/tile/convert.cuh"

namespace hone {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Packed {
  static constexpr int kWords = sizeof(T) * kCount / 4;

  u32 words[kWords];

  __device__ __forceinline__ static Packed load(const T* source) {
    return *reinterpret_cast<const Packed*>(source);
  }

  __device__ __forceinline__ void store(T* destination) const {
    *reinterpret_cast<Packed*>(destination) = *this;
  }

  /// Element i is value(i), rounded.
  template <class Value>
  __device__ __forceinline__ static Packed of(Value value) {
    Packed packed;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      if constexpr (kIsHalf<T>) {
        packed.words[word] = pack<T>(value(2 * word), value(2 * word + 1));
      } else {
        packed.words[word] = __float_as_uint(value(word));
      }
    }
    return packed;
  }

  __device__ __forceinline__ float operator()(int i) const {
    if constexpr (kIsHalf<T>) {
      const float2 pair = unpack<T>(words[i / 2]);
      return i % 2 == 0 ? pair.x : pair.y;
    } else {
      return __uint_as_float(words[i]);
    }
  }
};

}  // namespace hone
