// A comparison whose absolute tolerance follows the size of the values that are expected.
//
// Constants: TYPE, the element type.
#pragma once

#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone {

/// One for each exponent of a double. The first is zero's, and the last that of infinity and NaN.
constexpr int kExponents = 2048;

extern "C" __global__ void count_sizes(u64* counts, const TYPE* values, i64 count) {
  __shared__ u32 of_block[kExponents];
  for (int i = thread_id(); i < kExponents; i += static_cast<int>(blockDim.x)) of_block[i] = 0;
  __syncthreads();
  for_each_index(count, [&](i64 i) {
    atomicAdd(
        &of_block[__double_as_longlong(converted<double>(values[i])) >> 52 & (kExponents - 1)], 1U);
  });
  __syncthreads();
  for (int i = thread_id(); i < kExponents; i += static_cast<int>(blockDim.x)) {
    if (of_block[i] != 0) atomicAdd(&counts[i], u64{of_block[i]});
  }
}

/// The mean size of the finite values that are not zero. Above 1 it is held to 16 times the size
/// that all but 1 in 32 reach, so that outliers or a mask's fill value cannot hide errors
/// elsewhere.
__device__ double typical_size(const u64* counts) {
  const auto size_at = [](int exponent) { return 1.5 * __longlong_as_double(i64{exponent} << 52); };
  double total = 0;
  for (int i = 1; i < kExponents - 1; ++i) total += static_cast<double>(counts[i]);
  double mean = 0;
  double small = 0;
  double seen = 0;
  for (int i = 1; i < kExponents - 1; ++i) {
    if (counts[i] == 0) continue;
    if (seen <= total / 32) small = size_at(i);
    seen += static_cast<double>(counts[i]);
    mean += static_cast<double>(counts[i]) / total * size_at(i);
  }
  return fmin(mean, fmax(1.0, 16 * small));
}

template <class T>
__device__ __forceinline__ bool are_equal(T a, T b) {
  if constexpr (kIsHalf<T>) {
    return to_float(a) == to_float(b);
  } else {
    return a == b;
  }
}

/// Raises *score to the worst error as a share of what is allowed.
extern "C" __global__ void compare_by_size(const TYPE* actual, int has_actual, const TYPE* expected,
                                           i64 count, const u64* counts, float absolute,
                                           float of_typical_size, float relative, int saturates,
                                           float* score) {
  __shared__ double least_allowed;
  if (thread_id() == 0)
    least_allowed = absolute + (of_typical_size > 0 ? of_typical_size * typical_size(counts) : 0);
  __syncthreads();
  const auto widened = [&](TYPE element) {
    const auto value = converted<double>(element);
    return kSame<TYPE, f16> && saturates != 0 && fabs(value) > 65504 ? copysign(65504.0, value)
                                                                     : value;
  };
  float worst = 0;
  for_each_index(count, [&](i64 i) {
    const TYPE found = has_actual != 0 ? actual[i] : TYPE{};
    if (are_equal(found, expected[i])) return;
    const double wanted = widened(expected[i]);
    worst = fmaxf(
        worst, as_score(fabs(widened(found) - wanted) / (least_allowed + relative * fabs(wanted))));
  });
  worst = max_over_lanes(worst);
  if (lane_id() == 0) raise_score(score, worst);
}

}  // namespace hone
