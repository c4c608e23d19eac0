// What turns the fp64 reference into a plain 16-bit pass, and scores a result against that pass.
//
// Constants: STATE.
#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"
#include "rwkv7/model/checks/layout.hpp"

namespace hone::rwkv7_reference {

/// To so many significant bits, with fp32's range.
__device__ inline float rounded(double value, int bits) {
  const u32 dropped = 1U << (24 - bits);
  return __uint_as_float((__float_as_uint(static_cast<float>(value)) + dropped / 2) & -dropped);
}

extern "C" __global__ void plain_round(double* values, i64 count, int bits) {
  for_each_index(count, [&](i64 at) { values[at] = rounded(values[at], bits); });
}

extern "C" __global__ void plain_operand(float* out, const double* in, i64 count, int bits) {
  for_each_index(count, [&](i64 at) { out[at] = rounded(in[at], bits); });
}

extern "C" __global__ void plain_result(double* out, const float* in, int adds, i64 count,
                                        int bits) {
  for_each_index(count,
                 [&](i64 at) { out[at] = (adds != 0 ? out[at] : 0) + rounded(in[at], bits); });
}

/// Gathers one layer's part, of `run` elements, from each slot.
extern "C" __global__ void plain_state(double* out, const STATE* in, i64 count, i64 run,
                                       i64 slot_size) {
  for_each_index(count, [&](i64 at) { out[at] = to_float(in[at / run * slot_size + at % run]); });
}

/// Each `run` elements of `actual` are `stride` apart in `exact`.
template <class T>
__device__ void tally(Errors* errors, const T* actual, const double* exact, i64 count, i64 run,
                      i64 stride) {
  double squares = 0;
  float worst = 0;
  for_each_index(count, [&](i64 at) {
    const double wanted = exact[run == stride ? at : at / run * stride + at % run];
    const float error = as_score(fabs(converted<double>(actual[at]) - wanted) / (1 + fabs(wanted)));
    squares += static_cast<double>(error) * error;
    worst = fmaxf(worst, error);
  });
  squares = sum_over_lanes(squares);
  worst = max_over_lanes(worst);
  if (lane_id() != 0) return;
  atomicAdd(&errors->squares, squares);
  raise_score(&errors->worst, worst);
}

extern "C" __global__ void tally_plain(Errors* errors, const double* actual, const double* exact,
                                       i64 count, i64 run, i64 stride) {
  tally(errors, actual, exact, count, run, stride);
}

extern "C" __global__ void tally_logits(Errors* errors, const float* actual, const double* exact,
                                        i64 count) {
  tally(errors, actual, exact, count, count, count);
}

extern "C" __global__ void tally_states(Errors* errors, const STATE* actual, const double* exact,
                                        i64 count) {
  tally(errors, actual, exact, count, count, count);
}

/// Among few values the plain pass may be nearly exact by luck, so one error of `least` is allowed
/// whatever it does. If it is not finite, it is no yardstick and nothing passes.
extern "C" __global__ void score_against_plain(float* score, const Errors* ours,
                                               const Errors* plain, double least) {
  if (thread_id() != 0) return;
  if (isinf(plain->worst)) return raise_score(score, plain->worst);
  raise_score(score, ours->worst / fmax(kAllowedWorst * plain->worst, least));
  raise_score(score,
              sqrt(ours->squares / (kAllowedRms * kAllowedRms * plain->squares + least * least)));
}

}  // namespace hone::rwkv7_reference
