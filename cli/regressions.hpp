#pragma once

#include "cli/commands.hpp"
#include "hone/op/op.hpp"

namespace hone::cli {

/// The times of an earlier run, which `hone bench --against` holds this one to.
class EarlierTimes {
 public:
  /// Throws unless the file has a time for one of the problems on this device.
  EarlierTimes(const Options& options, const std::vector<Problem>& problems,
               const DeviceInfo& device);

  std::optional<double> time_us(const Problem& problem) const;

  /// Says so on standard error if it is slower by more than the slack.
  bool reports_regression(const Problem& problem, double now_us) const;

 private:
  std::string file_;
  double slack_;
  std::map<std::pair<std::string, std::string>, double> times_;
};

}  // namespace hone::cli
