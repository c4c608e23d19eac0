#include "hone/op/steps.hpp"

#include <algorithm>

#include "embedded/template_files.hpp"

namespace hone {

std::shared_ptr<const SourceTree> template_sources() {
  static const auto kSources = std::make_shared<const SourceTree>(embedded::template_files());
  return kSources;
}

Launch launch_over(i64 count, std::string file, std::string entry, Config constants,
                   std::vector<KernelArgument> arguments) {
  constexpr i64 kThreads = 256;
  constexpr i64 kMaxBlocks = 1 << 16;
  return {.kernel = {template_sources(), std::move(file), std::move(entry), std::move(constants)},
          .grid = {std::clamp<i64>(ceil_div(count, kThreads), 1, kMaxBlocks)},
          .block = {kThreads},
          .arguments = std::move(arguments),
          .persistent = true};
}

Launch fill_step(Ref out, DType type, i64 count, const RandomValues& values, i64 seed) {
  return launch_over(count, "common/checks/fill.cuh", "hone::fill_random",
                     {{"TYPE", type_constant(type)}},
                     {out, count, seed, static_cast<int>(values.distribution), values.scale,
                      values.offset, values.chance});
}

Launch fill_integers_step(Ref out, DType type, i64 count, i64 least, i64 most, i64 seed) {
  return launch_over(count, "common/checks/fill.cuh", "hone::fill_integers",
                     {{"TYPE", type_constant(type)}}, {out, count, seed, least, most});
}

Launch clear_step(Ref counters, i64 count) {
  return launch_over(count, "common/steps/clear.cuh", "hone::clear_counters", {},
                     {counters, count});
}

Launch convert_step(Ref out, DType to, Ref in, DType from, i64 count) {
  return launch_over(count, "common/steps/convert.cuh", "hone::convert_elements",
                     {{"TO", type_constant(to)}, {"FROM", type_constant(from)}}, {out, in, count});
}

Launch compare_step(Ref actual, DType type, Ref expected, i64 count, Tolerance tolerance, Ref score,
                    DType expected_type) {
  return launch_over(count, "common/checks/compare.cuh", "hone::compare_elements",
                     {{"TYPE", type_constant(type)}, {"EXPECTED", type_constant(expected_type)}},
                     {actual, expected, count, tolerance.absolute, tolerance.relative, score});
}

Launch compare_runs_step(Ref actual, DType type, Ref expected, i64 count, bool interleaves,
                         Tolerance tolerance, Ref score) {
  const i64 runs = std::max<i64>(count / 2048, 1);
  return launch_over(32 * runs, "common/checks/relative.cuh", "hone::compare_runs",
                     {{"TYPE", type_constant(type)}},
                     {actual, expected, count, runs, interleaves ? 1 : 0, tolerance.absolute,
                      tolerance.relative, score});
}

void add_size_counts(Plan& plan, Ref counts, Ref values, DType type, i64 count) {
  plan.add("reference", clear_step(counts, kSizeCountsBytes / 4));
  plan.add("reference", launch_over(count, "common/checks/sized_compare.cuh", "hone::count_sizes",
                                    {{"TYPE", type_constant(type)}}, {counts, values, count}));
}

Launch sized_compare_step(std::optional<Ref> actual, DType type, Ref expected, i64 count,
                          Ref counts, SizedTolerance tolerance, Ref score) {
  return launch_over(
      count, "common/checks/sized_compare.cuh", "hone::compare_by_size",
      {{"TYPE", type_constant(type)}},
      {actual.value_or(expected), actual ? 1 : 0, expected, count, counts, tolerance.absolute,
       tolerance.of_typical_size, tolerance.relative, tolerance.saturates ? 1 : 0, score});
}

void add_rms_score(Plan& plan, Ref actual, DType type, Ref exact, i64 count, double allowed,
                   Ref score) {
  const Config constants = {{"TYPE", type_constant(type)}};
  const Ref sums = plan.reserve("squared errors", 16);
  plan.add("measure", clear_step(sums, 4));
  plan.add("measure", launch_over(count, "common/checks/rms.cuh", "hone::sum_squared_errors",
                                  constants, {sums, actual, exact, count}));
  plan.add("measure", launch_over(1, "common/checks/rms.cuh", "hone::score_squared_errors",
                                  constants, {score, sums, allowed}));
}

}  // namespace hone
