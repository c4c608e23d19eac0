#pragma once

#include "hone/op/problem.hpp"
#include "hone/tune.hpp"

namespace hone {

/// Throws if a limit makes no sense.
void check_tune_options(const TuneOptions& options);

struct TuneSetup {
  /// A program that calls serve_as_worker() with this op when its argument is "worker".
  std::filesystem::path worker;
  int tunings_at_once = 1;  ///< They share the cores.
  /// Skips the search, and only races what is stored with its runners-up. That renews a stale
  /// result.
  bool only_confirms = false;
  /// In place of asking the device whether another process is using it.
  std::function<bool()> is_busy = {};
};

/// Searches the stages of a problem one after another, each from the winner so far. After each, its
/// best few face the hard checks and then race the incumbent end to end. The winner is stored. If
/// the op offers a stand-in, the search is on that, and its winner is confirmed on the problem.
TuneResult tune_problem(const Problem& problem, const TuneOptions& options, const TuneSetup& setup);

}  // namespace hone
