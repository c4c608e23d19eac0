// t[i,j] is the product of line i of a and line j of b, where a line is a row or, for an incoming
// update, a column. If the mask of two lines is faint throughout, their t would underflow fp16. So
// such a line gets a gain, the same in all channels. The layer norm of t then cancels the gains, as
// long as its epsilon gets them too.
#pragma once

#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::trimul_op {

/// The power of two that brings a line of the mask up to the sample's `largest` value.
template <class Mask>
__device__ __forceinline__ float gain_of_line(const Mask* line, int step, int n, float largest) {
  constexpr float kFaint = 0x1p-6F;
  constexpr float kMostGain = 0x1p24F;
  constexpr int kInFlight = 16;
  float own = 0;
  for (int first = 0; first < n && own < kFaint * largest; first += kInFlight) {
#pragma unroll
    for (int k = 0; k < kInFlight; ++k)
      own = fmaxf(own, fabsf(to_float(line[min(first + k, n - 1) * step])));
  }
  if (own == 0 || own >= kFaint * largest) return 1;
  return power_of_two_below(fminf(largest / own, kMostGain));
}

/// Each lane has the gain of one of 32 neighbouring lines of a plane, of which `lines` is the
/// first.
template <class Plane>
__device__ __forceinline__ void amplify_lines(Plane* lines, int pitch, int n, bool are_columns,
                                              float gain) {
  const auto amplify = [](Plane& value, float by) {
    value = from_float<Plane>(by * to_float(value));
  };
  if (are_columns) {
    for (int k = 0; k < n && gain != 1; ++k) amplify(lines[k * pitch + lane_id()], gain);
    return;
  }
  for (int row = 0; row < 32; ++row) {
    const float by = __shfl_sync(kAllLanes, gain, row);
    for (int k = lane_id(); k < n && by != 1; k += 32) amplify(lines[row * pitch + k], by);
  }
}

__device__ __forceinline__ float epsilon_of_t(float epsilon, float row_gain, float column_gain) {
  const float gain = row_gain * column_gain;
  return epsilon * gain * gain;
}

}  // namespace hone::trimul_op
