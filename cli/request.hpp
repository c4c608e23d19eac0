// From what the user typed to what it means.
#pragma once

#include <vector>

#include "cli/commands.hpp"
#include "core/op.hpp"
#include "hone/tune.hpp"

namespace hone::cli {

struct Case {
  Problem problem;
  int weight;  ///< How many times it counts in a geomean.
};

/// Those named, or else all.
std::vector<const Op*> requested_ops(const Options& options);
/// Every shape is checked before any work starts.
std::vector<Case> requested_cases(const Options& options);
std::vector<Problem> requested_problems(const Options& options);

DeviceId requested_device(const Options& options);

/// "500ms", "20s", "2m", "1h", or a number of seconds.
Seconds parse_duration(std::string_view option, std::string_view text);

}  // namespace hone::cli
