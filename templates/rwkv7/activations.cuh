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

constexpr bool kIsF16 = kSame<Half, f16>;

__device__ __forceinline__ float activation(float input) {
  return RELU != 0 ? relu_square(input) : input;
}

}  // namespace hone::rwkv7_op
