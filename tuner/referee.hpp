#pragma once

#include "tuner/trial_book.hpp"
#include "tuner/worker_client.hpp"

namespace hone {

/// Decides which of a tuning's trials is the winner.
class Referee {
 public:
  struct Standing {
    int position;
    double time_us;
    std::optional<double> default_time_us;
    std::optional<double> earlier_time_us;
  };

  /// Positions of the configs that run along in every race, so that a speed-up that is reported
  /// compares like with like.
  struct Yardsticks {
    int fallback;
    int earlier;  ///< What the tuning started from.
  };

  /// `is_busy` asks about other processes' load.
  Referee(TrialBook& book, WorkerClient& worker, const std::vector<Check>& checks,
          Yardsticks yardsticks, Seconds race_duration, std::function<bool()> is_busy);

  /// Goes down the ranking, `at_once` at a time, until some pass the hard checks, and races those
  /// against the incumbent. Without an incumbent, the first of them starts as that.
  void confirm(const std::vector<int>& ranked, int at_once);

  /// Returns those that do.
  std::vector<int> pass_hard_checks(std::vector<int> positions);

  /// How long confirm() should take if its first finalists pass, going by the earlier calls.
  Seconds expected_time(int finalists) const;

  /// Nothing until a race has been run.
  const std::optional<Standing>& incumbent() const { return incumbent_; }

  /// Whether the device was busy during a race. No challenger wins from then on.
  bool was_disturbed() const { return was_disturbed_; }

 private:
  struct HardCheck {
    bool is_tentative;
    bool follows_previous;
    std::optional<Config> reference_config;
    std::optional<bool> applies = {};  ///< Nothing until it has been tried.
    Seconds verify_time{0};
  };

  bool load(int check);
  void race(std::vector<int> field);
  std::optional<RaceTimes> try_race(const std::vector<int>& field);

  TrialBook& book_;
  WorkerClient& worker_;
  std::vector<HardCheck> checks_;
  int fallback_;
  int earlier_;
  Seconds race_duration_;
  std::function<bool()> is_busy_;
  std::optional<Standing> incumbent_;
  bool was_disturbed_ = false;
  Seconds race_time_{0};
  Seconds sample_time_{0};  ///< Of one contender in one round.
};

}  // namespace hone
