// Which problems `hone tune` works on, and on which devices.
#pragma once

#include "cli/commands.hpp"
#include "hone/op/op.hpp"

namespace hone::cli {

struct Job {
  Problem problem;
  std::string kind;  ///< DeviceInfo::key(). Devices of a kind share their results, and the work.
  bool only_confirms = false;
};

/// Those in --device, or else every GPU.
std::vector<DeviceId> devices_to_tune(const Options& options);

/// In the order in which to start them. With --shard, just that part.
std::vector<Job> jobs_to_tune(const Options& options);

}  // namespace hone::cli
