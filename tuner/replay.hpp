// Runs a search on a space whose times were recorded.
#pragma once

#include <filesystem>

#include "hone/tune.hpp"
#include "tuner/recorded_space.hpp"

namespace hone {

class Recording {
 public:
  explicit Recording(const std::filesystem::path& path);

  /// A config that failed costs an evaluation like any other. The guided search starts from the
  /// first config, as it does from an op's default. It sees only the times that it asks for.
  TuneResult replay(Strategy strategy, int evaluations, std::uint64_t seed) const;

  double best_us() const;
  std::size_t size() const { return points_.size(); }
  bool is_whole() const { return space_.is_whole; }

 private:
  RecordedSpace space_;
  std::vector<Point> points_;
};

}  // namespace hone
