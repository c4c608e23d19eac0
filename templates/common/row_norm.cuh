// Layer-norm statistics of a row that is spread over the four lanes of a quad.
#pragma once

#include "common/warp.cuh"

namespace hone {

/// Takes a row's deviations from one of its own elements. Measured from there the mean is at most
/// sqrt(length) spreads away, so one pass gives the variance however far the row is from zero.
struct RowMoments {
  float sum = 0;
  float squares = 0;

  __device__ __forceinline__ void add(float deviation) {
    sum += deviation;
    squares = fmaf(deviation, deviation, squares);
  }
};

/// Maps such a deviation to zero mean and unit variance.
struct RowNorm {
  float scale;
  float shift;

  /// The whole warp calls this.
  __device__ __forceinline__ static RowNorm of(RowMoments moments, int length, float epsilon) {
    const float share = 1.0F / static_cast<float>(length);
    const float mean = sum_over_lanes<4>(moments.sum) * share;
    const float variance = sum_over_lanes<4>(moments.squares) * share - mean * mean;
    const float scale = rsqrtf(fmaxf(variance, 0) + epsilon);
    return {scale, -mean * scale};
  }

  __device__ __forceinline__ float operator()(float deviation) const {
    return fmaf(deviation, scale, shift);
  }
};

}  // namespace hone
