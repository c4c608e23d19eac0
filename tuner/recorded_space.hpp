// Reads the times that a tuner recorded for a search space.
#pragma once

#include <filesystem>
#include <limits>
#include <unordered_map>

#include "hone/tune.hpp"
#include "tuner/search/domain.hpp"

namespace hone {

struct RecordedTrial {
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  TrialStatus status;
  double time_us = kNever;  ///< Finite only if it is ok.
};

struct RecordedSpace {
  std::string kernel;
  std::string device;
  std::vector<Parameter> axes;
  std::unordered_map<Point, RecordedTrial, PointHash> trials;
  bool is_whole = true;
};

/// From a Kernel Tuner cache file or a T4 results file. It may be gzipped, and may stop anywhere,
/// as that of an interrupted run does. Of two entries for one config, the later counts.
RecordedSpace read_recorded_space(const std::filesystem::path& path);

}  // namespace hone
