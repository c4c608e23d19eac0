#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "hone/tune.hpp"
#include "system/deadline.hpp"

namespace hone {

/// When a stage's search has done enough.
class StoppingRule {
 public:
  StoppingRule(Seconds time, bool may_end_early, std::optional<double> roofline_us, double start_us)
      : time_(time), may_end_early_(may_end_early), roofline_us_(roofline_us), best_us_(start_us) {}

  Seconds time_left() const { return time_ - elapsed_since(started_); }

  /// `took` is the wall time of the trial, without its compile.
  void note(double time_us, Seconds took) {
    ++trials_;
    in_trials_ += took;
    if (!(time_us < best_us_ * (1 - kRealGain))) return;
    best_us_ = time_us;
    trials_at_gain_ = trials_;
    gained_ = Clock::now();
  }

  bool says_stop() const {
    if (time_left() <= in_trials_ / std::max(trials_, 1)) return true;
    if (!may_end_early_ || !std::isfinite(best_us_)) return false;
    // A time well under the roofline bound shows that the op does less than its cost says.
    const bool is_at_roofline =
        roofline_us_ && std::abs(best_us_ / *roofline_us_ - 1) <= kNearRoofline;
    const int dry_trials = trials_ - trials_at_gain_;
    return (is_at_roofline && dry_trials >= kPatienceAtRoofline) ||
           (dry_trials >= kPatience && elapsed_since(gained_) >= time_ / 4);
  }

 private:
  static constexpr double kRealGain = 0.005;
  static constexpr double kNearRoofline = 0.03;
  static constexpr int kPatience = 64;
  static constexpr int kPatienceAtRoofline = 12;

  Seconds time_;
  bool may_end_early_;
  std::optional<double> roofline_us_;
  double best_us_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point gained_ = started_;
  Seconds in_trials_{0};
  int trials_ = 0;
  int trials_at_gain_ = 0;
};

}  // namespace hone
