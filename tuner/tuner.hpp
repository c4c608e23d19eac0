#pragma once

#include "cache/records.hpp"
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

  /// One core is left to each worker, whose timing needs it.
  int compile_threads() const;
};

/// Searches the stages of a problem one after another, each from the winner so far. After each, its
/// best few face the hard checks and then race the incumbent end to end. The winner is stored. If
/// the op offers a stand-in, the search is on that, and its winner is confirmed on the problem.
TuneResult tune_problem(const Problem& problem, const TuneOptions& options, const TuneSetup& setup);

/// What a search at one size of a range has found.
struct Shortlist {
  std::vector<Config> configs;  ///< The winner, then runners-up. Each has passed every check.
  int trials;
  RunId run;  ///< It is left open, so that an interrupted range resumes it.
  bool was_disturbed;
};

/// The same search, but only among configs that can be lent to other sizes, and it stores no
/// result. `leads` are the winners at other sizes, the most promising first.
Shortlist shortlist_problem(const Problem& problem, const TuneOptions& options,
                            const TuneSetup& setup, std::vector<Config> leads);

/// Calls options.progress, and throws ErrorKind::interrupted if that says so.
void report_progress(const TuneOptions& options, TuneProgress progress);

}  // namespace hone
