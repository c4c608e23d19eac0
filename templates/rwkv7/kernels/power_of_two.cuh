#pragma once

#include "common/primitives.cuh"

namespace hone::rwkv7_op {

/// For exponents from -126 to 127.
__device__ __forceinline__ float power_of_two(int exponent) {
  return __int_as_float((127 + exponent) << 23);
}

}  // namespace hone::rwkv7_op
