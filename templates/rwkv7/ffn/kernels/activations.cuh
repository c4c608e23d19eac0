// The left operand of a projection.
//
// Constants: TYPE, of the weights; INPUT, the type that the operand comes in; RELU, if it is yet to
// be rectified and squared; OUTPUT, the type of the result.
#pragma once

#include "common/tile/split_precision.cuh"
#include "rwkv7/ffn/kernels/layout.hpp"
#include "rwkv7/kernels/functions.cuh"

namespace hone::rwkv7_op {

using Half = TYPE;
using Input = INPUT;
using Output = OUTPUT;

constexpr bool kIsF16 = kSame<Half, f16>;

/// A square or a float has twice the bits that the tensor cores take, and can leave fp16's range.
/// So it goes in two parts: a high one that is as exact as the weights, and a low one in bf16.
constexpr bool kHasTwoParts = RELU != 0 || !kIsHalf<Input>;
using High = Either<kIsF16, float, bf16>;

__device__ __forceinline__ float activation(float input) {
  return RELU != 0 ? relu_square(input) : input;
}

}  // namespace hone::rwkv7_op
