// Raises *score to the worst |actual - expected| / (absolute + relative |expected|).
//
// Constants: TYPE and EXPECTED, the element types.
#pragma once

#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone {

template <class T>
__device__ __forceinline__ auto comparable(T value) {
  if constexpr (kIsHalf<T>) {
    return to_float(value);
  } else {
    return value;
  }
}

extern "C" __global__ void compare_elements(const TYPE* actual, const EXPECTED* expected, i64 count,
                                            float absolute, float relative, float* score) {
  float worst = 0;
  for_each_index(count, [&](i64 i) {
    if (comparable(actual[i]) == comparable(expected[i])) return;
    const auto wanted = static_cast<double>(comparable(expected[i]));
    const double difference = fabs(static_cast<double>(comparable(actual[i])) - wanted);
    worst = fmaxf(worst, as_score(difference / (absolute + relative * fabs(wanted))));
  });
  worst = max_over_lanes(worst);
  if (lane_id() == 0) raise_score(score, worst);
}

}  // namespace hone
