// Judges a result by its RMS error, as a multiple of that of the same layer rounded as in PyTorch.
//
// Constants: TYPE, the result's.
#include "common/checks/score.cuh"
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::pair_op {

/// Sums of squares over a run of elements.
struct Errors {
  double ours;
  double allowed;
};

/// A warp takes a run. The last one is longer, so that none is only a few elements.
extern "C" __global__ void sum_run_errors(Errors* runs, i64 run_count, const TYPE* actual,
                                          const float* exact, const float* rounded, i64 count) {
  // Where rounding happens to lose nothing, sums in fp32 still lose this share.
  constexpr double kFloor = 0x1p-14;
  for_each_index(32 * run_count, [&](i64 index) {
    const i64 first = index / 32 * (count / run_count);
    const i64 end = index / 32 + 1 == run_count ? count : first + count / run_count;
    const auto square = [](double value) { return value * value; };
    Errors errors{};
    for (i64 i = first + lane_id(); i < end; i += 32) {
      errors.ours += square(to_float(actual[i]) - double{exact[i]});
      errors.allowed += square(rounded[i] - double{exact[i]}) + square(kFloor * exact[i]);
    }
    errors = {sum_over_lanes(errors.ours), sum_over_lanes(errors.allowed)};
    if (lane_id() == 0) runs[index / 32] = errors;
  });
}

/// One warp does it all. The whole result may have `overall` times the error, and each run
/// `locally` times that of the same run, or of an average one.
extern "C" __global__ void score_run_errors(float* score, const Errors* runs, i64 run_count,
                                            double overall, double locally) {
  if (thread_id() >= 32) return;
  Errors all{};
  for (i64 i = lane_id(); i < run_count; i += 32)
    all = {all.ours + runs[i].ours, all.allowed + runs[i].allowed};
  all = {sum_over_lanes(all.ours), sum_over_lanes(all.allowed)};
  if (all.ours == 0) return;
  // A reference that has overflowed would allow anything.
  double worst = isinf(all.allowed) ? all.allowed : sqrt(all.ours / all.allowed) / overall;
  raise_score(score, worst);
  const double average = all.allowed / static_cast<double>(run_count);
  for (i64 i = lane_id(); i < run_count; i += 32)
    worst = fmax(worst, sqrt(runs[i].ours / fmax(runs[i].allowed, average)) / locally);
  raise_score(score, worst);
}

}  // namespace hone::pair_op
