// The two parts in which wgmma takes a float from shared memory.
#pragma once

#include "common/mma/full_precision.cuh"
#include "common/tile/split_precision.cuh"

namespace hone::qr_op {

/// wgmma ignores the last bits of a float, so the float is its own high part. This is the rest,
/// rounded so that its errors have random signs.
__device__ __forceinline__ float low_part(float whole) {
  FullOperand<float, 1> rest;
  rest.set(0, whole - high_part<float>(whole));
  return rest.high[0];
}

}  // namespace hone::qr_op
