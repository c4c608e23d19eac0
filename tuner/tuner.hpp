#pragma once

#include <filesystem>

#include "core/problem.hpp"
#include "hone/tune.hpp"

namespace hone {

/// Throws if a limit makes no sense.
void check_tune_options(const TuneOptions& options);

/// Searches the stages of a problem one after another, each from the winner so far. After each, its
/// best few face the hard checks and then race the incumbent end to end. The winner is stored.
///
/// `worker` is a program that calls serve_as_worker() with this op when its argument is "worker".
TuneResult tune_problem(const Problem& problem, const TuneOptions& options,
                        const std::filesystem::path& worker);

}  // namespace hone
