// Raises *score to the worst |actual - expected| / (absolute + relative |expected|).
//
// Constants: TYPE and EXPECTED, the element types.
#pragma once

#include "common/elements.cuh"
#include "common/warp.cuh"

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
  const float infinity = __uint_as_float(0x7F800000U);
  float worst = 0;
  for_each_index(count, [&](i64 i) {
    if (comparable(actual[i]) == comparable(expected[i])) return;
    const auto wanted = static_cast<double>(comparable(expected[i]));
    const double difference = fabs(static_cast<double>(comparable(actual[i])) - wanted);
    const auto share = static_cast<float>(difference / (absolute + relative * fabs(wanted)));
    // fmaxf alone would drop a NaN.
    worst = fmaxf(worst, share >= 0 ? share : infinity);
  });
  worst = max_over_lanes(worst);
  // Floats that are not negative are ordered as their bits are.
  if (lane_id() == 0) atomicMax(reinterpret_cast<u32*>(score), __float_as_uint(worst));
}

}  // namespace hone
