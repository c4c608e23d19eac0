// Judges an array by its RMS error, as a multiple of that of the exact result once it is rounded.
//
// Constants: TYPE, the element type of `actual`.
#pragma once

#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone {

/// Adds to the two sums of squared errors: of `actual`, and of rounding.
extern "C" __global__ void sum_squared_errors(double* sums, const TYPE* actual, const double* exact,
                                              i64 count) {
  double ours = 0;
  double rounding = 0;
  for_each_index(count, [&](i64 i) {
    const double rounded = to_float(from_float<TYPE>(static_cast<float>(exact[i])));
    const double given = to_float(actual[i]);
    if (isinf(rounded) && given == rounded) return;
    ours += (given - exact[i]) * (given - exact[i]);
    if (!isinf(rounded)) rounding += (rounded - exact[i]) * (rounded - exact[i]);
  });
  ours = sum_over_lanes(ours);
  rounding = sum_over_lanes(rounding);
  if (lane_id() != 0) return;
  atomicAdd(sums, ours);
  atomicAdd(sums + 1, rounding);
}

extern "C" __global__ void score_squared_errors(float* score, const double* sums, double allowed) {
  if (thread_id() != 0 || sums[0] == 0) return;
  raise_score(score, sqrt(sums[0] / sums[1]) / allowed);
}

}  // namespace hone
