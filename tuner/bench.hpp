#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/ceilings.hpp"
#include "tuner/workbench.hpp"

namespace hone {

struct StageReport {
  std::string name;
  double time_us = 0;
  std::optional<double> floor_us;
};

struct BenchReport {
  Choice choice;
  Verdict verdict;  ///< Over all of the op's checks. If it failed, nothing was timed.
  i64 workspace_bytes = 0;
  int compiles = 0;  ///< Kernels that dispatch had to compile.
  std::optional<double> time_us = {};
  std::optional<double> default_time_us = {};
  std::optional<double> baseline_time_us = {};
  std::optional<double> floor_us = {};
  std::vector<StageReport> stages = {};
};

/// Checks and times what dispatch would run, or a pinned config, beside the default config and the
/// op's baseline. It runs in this process, where profilers and sanitizers can see it.
BenchReport bench_problem(Runtime& runtime, const Problem& problem,
                          const std::optional<Config>& pinned,
                          const std::optional<Ceilings>& ceilings);

}  // namespace hone
