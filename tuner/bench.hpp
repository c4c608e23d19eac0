#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/ceilings.hpp"
#include "tuner/workbench.hpp"
#include "tuner/worker.hpp"

namespace hone {

struct StageReport {
  std::string name;
  double time_us = 0;
  std::optional<double> roofline_us;
};

struct BaselineReport {
  std::string name;
  double time_us = 0;
};

struct BenchReport {
  Choice choice;
  Verdict verdict;  ///< Over all of the op's checks. If it failed, nothing was timed.
  i64 workspace_bytes = 0;
  int compiles = 0;  ///< Kernels that dispatch had to compile.
  std::optional<double> time_us = {};
  std::optional<double> default_time_us = {};
  std::optional<double> baseline_time_us = {};  ///< The least of `baselines`.
  std::optional<double> roofline_us = {};
  std::vector<StageReport> stages = {};
  std::vector<BaselineReport> baselines = {};
  /// The host's time for a warm call by name and shape, and for cuLaunchKernel with the same
  /// kernel.
  std::optional<double> dispatch_us = {};
  std::optional<double> bare_launch_us = {};
};

struct BenchOptions {
  std::optional<Config> pinned;  ///< In place of what dispatch would choose.
  std::optional<Ceilings> ceilings;
  bool times_baselines = true;
  /// If given, the host's time for a call is measured too, with this to find the op by its name.
  OpFinder find_op = {};
};

/// Checks and times what dispatch would run, or a pinned config, beside the default config and the
/// op's baselines. It runs in this process, where profilers and sanitizers can see it.
BenchReport bench_problem(Runtime& runtime, const Problem& problem, const BenchOptions& options);

}  // namespace hone
