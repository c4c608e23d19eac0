// Raises *score to the worst |actual - expected| / (absolute + relative |expected|).
//
// Constants: TYPE, the element type of `actual`.
#include "common/elements.cuh"
#include "common/warp.cuh"

namespace hone {

extern "C" __global__ void compare_elements(const TYPE* actual, const float* expected, i64 count,
                                            float absolute, float relative, float* score) {
  const float infinity = __uint_as_float(0x7F800000U);
  float worst = 0;
  for_each_index(count, [&](i64 i) {
    const float difference = fabsf(to_float(actual[i]) - expected[i]);
    if (difference == 0) return;
    const float share = difference / (absolute + relative * fabsf(expected[i]));
    // fmaxf alone would drop a NaN.
    worst = fmaxf(worst, share >= 0 ? share : infinity);
  });
  worst = max_over_lanes(worst);
  // Floats that are not negative are ordered as their bits are.
  if (lane_id() == 0) atomicMax(reinterpret_cast<u32*>(score), __float_as_uint(worst));
}

}  // namespace hone
