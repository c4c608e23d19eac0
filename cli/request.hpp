// From what the user typed to what it means.
#pragma once

#include <vector>

#include "cli/commands.hpp"
#include "hone/op/op.hpp"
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

/// The device of --arch or else of --device, for a command that runs nothing on it.
DeviceInfo target_device(const Options& options);

Strategy requested_strategy(const Options& options);

/// Splits "12.5 MB" into its number and its unit's scale. Nothing unless it has one of the units.
std::optional<double> parse_quantity(
    std::string_view text, std::initializer_list<std::pair<std::string_view, double>> units);

/// "500ms", "20s", "2m", "1h", "30d", or a number of seconds.
Seconds parse_duration(std::string_view option, std::string_view text, bool may_be_zero = false);

}  // namespace hone::cli
