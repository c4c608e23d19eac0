#include "tuner/bench.hpp"

#include <algorithm>

#include "system/deadline.hpp"
#include "tuner/timing.hpp"

namespace hone {
namespace {

constexpr Seconds kTiming{0.25};
constexpr int kStageSamples = 9;
constexpr std::size_t kMostBaselineSamples = 25;

Verdict verify_all(Workbench& workbench, const Contender& contender) {
  Verdict worst;
  // The first goes last, so that its data is in place for the timing.
  for (int check = workbench.check_count() - 1; check >= 0 && worst.passed(); --check) {
    // A fault would end this process, so those checks are left to the tuner's worker.
    if (workbench.is_tentative(check)) continue;
    const Verdict verdict = workbench.verify(contender, check);
    worst = {std::max(worst.error, verdict.error), verdict.problem};
  }
  return worst;
}

std::vector<double> median_times_us(Workbench& workbench,
                                    const std::vector<const Contender*>& contenders) {
  const auto sample = [&](int index) { return workbench.sample_us(*contenders[index]); };
  std::vector<double> medians;
  for (const auto& times : race(static_cast<int>(contenders.size()), sample, kTiming)) {
    medians.push_back(median(times));
  }
  return medians;
}

std::vector<StageReport> time_stages(Workbench& workbench, const Contender& contender) {
  std::map<std::string, std::vector<double>> samples;
  for (int i = 0; i < kStageSamples; ++i) {
    for (const auto& [stage, us] : workbench.sample_stages_us(contender))
      samples[stage].push_back(us);
  }
  std::vector<StageReport> stages;
  for (const Step& step : contender.plan.steps()) {
    if (const auto stage = samples.extract(step.stage)) {
      stages.push_back({step.stage, median(stage.mapped()), std::nullopt});
    }
  }
  return stages;
}

bool can_be_captured(const Plan& plan) {
  return std::none_of(plan.steps().begin(), plan.steps().end(), [](const Step& step) {
    return std::holds_alternative<LibraryCall>(step.work);
  });
}

/// Libraries can take seconds, so there may be just one run after the one that warms up. Where it
/// can, a baseline runs in a graph as hone does, so that it is not charged for its launches alone.
double baseline_time_us(Workbench& workbench, Plan plan) {
  const Contender baseline = workbench.bind(std::move(plan));
  const auto sample_us = [&] {
    return can_be_captured(baseline.plan) ? workbench.sample_us(baseline)
                                          : workbench.single_call_us(baseline);
  };
  sample_us();
  std::vector<double> times;
  const Deadline deadline(kTiming);
  do {
    times.push_back(sample_us());
  } while (times.size() < kMostBaselineSamples && !deadline.passed());
  return median(times);
}

/// Leaves out those that lack memory or their library.
void add_baselines(BenchReport& report, Workbench& workbench, const Problem& problem) {
  for (Baseline& baseline : problem.op().baselines(problem)) {
    try {
      const double us = baseline_time_us(workbench, std::move(baseline.plan));
      report.baselines.push_back({baseline.name, us});
      report.baseline_time_us = std::min(us, report.baseline_time_us.value_or(us));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory && error.kind() != ErrorKind::unavailable) throw;
    }
  }
}

void add_rooflines(BenchReport& report, const Problem& problem, const Ceilings& ceilings) {
  for (const StageCost& cost : problem.op().cost(problem)) {
    report.roofline_us = report.roofline_us.value_or(0) + ceilings.roofline_us(cost);
    for (StageReport& stage : report.stages) {
      if (stage.name == cost.stage) stage.roofline_us = ceilings.roofline_us(cost);
    }
  }
}

/// In bursts too short to fill the driver's queue, so that no call waits for the GPU.
void add_overhead(BenchReport& report, Runtime& runtime, const Problem& problem,
                  const Invocation& call, const OpFinder& find_op) {
  const Config values = problem.values();
  std::vector<FieldValue> shape;
  for (const Field& field : problem.op().fields()) {
    if (field.is_ignored) continue;
    shape.push_back({field.name, view_of(values.at(field.name))});
  }
  const RunOptions options{nullptr, call.workspace,
                           static_cast<std::size_t>(report.workspace_bytes)};
  const bool is_named = problem.op().manifest().empty();
  const std::function<void()> dispatch = [&] {
    runtime
        .prepare(
            Problem::unvalidated(is_named ? find_op(problem.op().name()) : problem.op(), shape))
        ->run(call.operands, options);
  };
  const auto burst_us = [&](const std::function<void()>& enqueue) {
    const int calls = runtime.device().info().is_host ? 1 : 64;
    runtime.device().synchronize();
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) enqueue();
    return 1e6 * elapsed_since(start).count() / calls;
  };
  runtime.prepare(problem)->executable().with_bare_launch(
      call, [&](const std::function<void()>& bare) {
        const RaceTimes times = race(
            2, [&](int index) { return burst_us(index == 0 ? dispatch : bare); }, kTiming);
        report.dispatch_us = median(times[0]);
        report.bare_launch_us = median(times[1]);
      });
  if (!report.dispatch_us)
    report.dispatch_us = median(race(
                                    1, [&](int) { return burst_us(dispatch); }, kTiming)
                                    .front());
  runtime.device().synchronize();
}

}  // namespace

BenchReport bench_problem(Runtime& runtime, const Problem& problem, const BenchOptions& options) {
  const Op& op = problem.op();
  const int compiles_before = runtime.kernels().compiles();
  const auto routine =
      options.pinned ? runtime.prepare(problem, *options.pinned) : runtime.prepare(problem);
  BenchReport report{.choice = routine->choice(),
                     .verdict = {},
                     .workspace_bytes = routine->workspace_bytes(),
                     .compiles = runtime.kernels().compiles() - compiles_before};

  Workbench workbench(runtime, problem);
  const Contender chosen = workbench.bind(report.choice.config);
  report.verdict = verify_all(workbench, chosen);
  if (!report.verdict.passed()) return report;

  const Contender fallback = workbench.bind(op.default_config(problem, runtime.device().info()));
  const std::vector<double> times = median_times_us(workbench, {&chosen, &fallback});
  report.time_us = times[0];
  report.default_time_us = times[1];
  report.stages = time_stages(workbench, chosen);
  if (options.ceilings) add_rooflines(report, problem, *options.ceilings);
  if (options.find_op)
    add_overhead(report, runtime, problem, workbench.loaded_invocation(chosen), options.find_op);
  if (options.times_baselines) add_baselines(report, workbench, problem);
  return report;
}

}  // namespace hone
