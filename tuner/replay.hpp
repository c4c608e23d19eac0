// Runs a search on a space whose times were recorded.
#pragma once

#include <filesystem>
#include <unordered_map>

#include "hone/tune.hpp"
#include "tuner/search/domain.hpp"

namespace hone {

/// A Kernel Tuner cache file.
class Recording {
 public:
  /// It may be gzipped, and may lack its closing braces, as that of an interrupted run does.
  explicit Recording(const std::filesystem::path& path);

  /// A config that failed costs an evaluation like any other. The guided search starts from the
  /// first config, as it does from an op's default. It sees only the times that it asks for.
  TuneResult replay(Strategy strategy, int evaluations, std::uint64_t seed) const;

  double best_us() const;
  std::size_t size() const { return points_.size(); }

 private:
  struct Entry {
    TrialStatus status;
    double time_us;  ///< Infinite unless it is ok.
  };

  std::string kernel_;
  std::string device_;
  std::vector<Parameter> axes_;
  std::vector<Point> points_;
  std::unordered_map<Point, Entry, PointHash> entries_;
};

}  // namespace hone
