// A check's score is its worst error as a share of the tolerance.
#pragma once

#include "common/types.cuh"

namespace hone {

/// NaN counts as infinity, since a maximum would drop it.
__device__ __forceinline__ float as_score(double share) {
  return share >= 0 ? static_cast<float>(share) : __uint_as_float(0x7F800000U);
}

/// Floats that are not negative are ordered as their bits are.
__device__ __forceinline__ void raise_score(float* score, double share) {
  atomicMax(reinterpret_cast<u32*>(score), __float_as_uint(as_score(share)));
}

}  // namespace hone
