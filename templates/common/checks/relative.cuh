// Judges an array by the relative RMS error of each run of its elements.
//
// Constants: TYPE, the element type of `actual`.
#pragma once

#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone {

/// A warp takes a run. The last one is longer, so that none is only a few elements.
extern "C" __global__ void compare_runs(const TYPE* actual, const float* expected, i64 count,
                                        i64 runs, int interleaves, float absolute, float relative,
                                        float* score) {
  for_each_index(32 * runs, [&](i64 index) {
    const i64 length = count / runs;
    const i64 first = index / 32 * length;
    const i64 end = index / 32 + 1 == runs ? count : first + length;
    double errors = 0;
    double squares = 0;
    for (i64 at = first + lane_id(); at < end; at += 32) {
      const i64 i = interleaves != 0 && at < runs * length ? at % length * runs + at / length : at;
      const double wanted = expected[i];
      errors += (to_float(actual[i]) - wanted) * (to_float(actual[i]) - wanted);
      squares += wanted * wanted;
    }
    const auto rms = [&](double sum) {
      return sqrt(sum_over_lanes(sum) / static_cast<double>(end - first));
    };
    const double error = rms(errors);
    const double allowed = absolute + relative * rms(squares);
    if (lane_id() == 0 && error != 0) raise_score(score, error / allowed);
  });
}

}  // namespace hone
