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

/// The powers of two that bring some activations into Half's range, and their products back.
struct Scale {
  float down;
  float up;

  __device__ __forceinline__ explicit Scale(float largest) {
    constexpr int kTop = kSame<Half, f16> ? 14 : 0;
    const int shift =
        min(max(static_cast<int>(__float_as_uint(largest) >> 23) - 127, -100), 126) - kTop;
    down = __int_as_float((127 - shift) << 23);
    up = __int_as_float((127 + shift) << 23);
  }
};

}  // namespace hone::rwkv7_op
