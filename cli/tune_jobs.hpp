// Which problems `hone tune` works on, and on which devices.
#pragma once

#include <variant>

#include "cache/range.hpp"
#include "cli/commands.hpp"
#include "core/shape_range.hpp"

namespace hone::cli {

struct Job {
  std::variant<Problem, ShapeRange> shape;
  std::string kind;  ///< DeviceInfo::key(). Devices of a kind share their results, and the work.
  bool only_confirms = false;
  std::optional<Range> stale = {};  ///< The range that it renews.

  /// The problem, or one of the range's. Throws if the range has none.
  Problem example() const;
};

/// Those in --device, or else every GPU.
std::vector<DeviceId> devices_to_tune(const Options& options);

/// In the order in which to start them. With --shard, just that part.
std::vector<Job> jobs_to_tune(const Options& options);

}  // namespace hone::cli
