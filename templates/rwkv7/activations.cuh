// The left operand of the down projection.
//
// Constants: TYPE; INPUT, the type that it comes in; RELU, if it is yet to be rectified and
// squared.
#pragma once

#include "rwkv7/down_layout.hpp"
#include "rwkv7/functions.cuh"

namespace hone::rwkv7_op {

using Half = TYPE;
using Input = INPUT;

__device__ __forceinline__ float activation(float input) {
  return RELU != 0 ? relu_square(input) : input;
}

/// A power of two that brings some activations into Half's range.
struct Scale {
  float down;

  __device__ __forceinline__ static Scale for_largest(float largest) {
    constexpr int kTop = kSame<Half, f16> ? 14 : 0;
    const int shift =
        min(max(static_cast<int>(__float_as_uint(largest) >> 23) - 127, -100), 126) - kTop;
    return {__int_as_float((127 - shift) << 23)};
  }

  /// What brings their products back.
  __device__ __forceinline__ float up() const {
    return __int_as_float((254 << 23) - __float_as_int(down));
  }
};

}  // namespace hone::rwkv7_op
