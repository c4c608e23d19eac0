// Layer-norm statistics of a row that is spread over the four lanes of a quad.
#pragma once

#include "common/tile/reduce.cuh"

namespace hone {

/// Maps a row's deviations from one of its own elements to zero mean and unit variance. Measured
/// from there the mean is at most sqrt(length) spreads away, so one pass gives the variance to 1e-4
/// however far the row is from zero. A second pass, about the mean, gives it to fp32's precision.
struct RowNorm {
  float scale;
  float shift;

  /// The whole warp calls this. for_each(visit) calls visit(deviation) for the lane's share.
  template <int kPasses, class ForEach>
  __device__ __forceinline__ static RowNorm of(ForEach for_each, int length, float epsilon) {
    const float share = 1.0F / static_cast<float>(length);
    float mean = 0;
    float variance = 0;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      float sum = 0;
      float squares = 0;
      for_each([&](float deviation) {
        const float centred = pass == 0 ? deviation : deviation - mean;
        sum += centred;
        squares = fmaf(centred, centred, squares);
      });
      const float rest = sum_over_lanes<4>(sum) * share;
      variance = sum_over_lanes<4>(squares) * share - rest * rest;
      mean = pass == 0 ? rest : mean + rest;
    }
    return with(mean, variance, epsilon);
  }

  /// One pass, from the sum of the lane's deviations and that of their squares.
  __device__ __forceinline__ static RowNorm of_sums(float sum, float squares, int length,
                                                    float epsilon) {
    const float share = 1.0F / static_cast<float>(length);
    const float mean = sum_over_lanes<4>(sum) * share;
    return with(mean, sum_over_lanes<4>(squares) * share - mean * mean, epsilon);
  }

  __device__ __forceinline__ static RowNorm with(float mean, float variance, float epsilon) {
    const float scale = rsqrtf(fmaxf(variance, 0) + epsilon);
    return {scale, -mean * scale};
  }

  __device__ __forceinline__ float operator()(float deviation) const {
    return fmaf(deviation, scale, shift);
  }
};

}  // namespace hone
