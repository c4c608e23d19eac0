// The left operand of a projection.
//
// Constants: TYPE, of the weights; INPUT, the type that the operand comes in; RELU, if it is yet to
// be rectified and squared; OUTPUT, the type of the result.
#pragma once

#include "rwkv7/ffn/kernels/layout.hpp"
#include "rwkv7/kernels/functions.cuh"

namespace hone::rwkv7_op {

using Half = TYPE;
using Input = INPUT;
using Output = OUTPUT;

constexpr bool kIsF16 = kSame<Half, f16>;

__device__ __forceinline__ float activation(float input) {
  return RELU != 0 ? relu_square(input) : input;
}

}  // namespace hone::rwkv7_op
