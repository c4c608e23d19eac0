#include "tuner/referee.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace hone {

Referee::Referee(TrialBook& book, WorkerClient& worker, const std::vector<Check>& checks,
                 Yardsticks yardsticks, Seconds race_duration, std::function<bool()> is_busy)
    : book_(book),
      worker_(worker),
      fallback_(yardsticks.fallback),
      earlier_(yardsticks.earlier),
      race_duration_(race_duration),
      is_busy_(std::move(is_busy)) {
  for (const Check& check : checks)
    checks_.push_back({check.control.has_value(), check.follows_previous, check.reference_config});
}

/// False if the check does not apply to this kernel.
bool Referee::load(int check) {
  HardCheck& hard = checks_[check];
  if (!hard.is_tentative) {
    worker_.load(check);
    return *(hard.applies = true);
  }
  if (hard.applies == false || (hard.follows_previous && checks_[check - 1].applies != true))
    return false;
  return *(hard.applies = worker_.try_load(check));
}

void Referee::confirm(const std::vector<int>& ranked, int at_once) {
  for (auto next = ranked.begin(); next != ranked.end();) {
    const auto first = next;
    std::ranges::advance(next, at_once, ranked.end());
    std::vector<int> finalists = pass_hard_checks({first, next});
    if (!finalists.empty()) return race(std::move(finalists));
  }
}

Seconds Referee::expected_time(int finalists) const {
  constexpr int kUsualLateRounds = 8;
  Seconds time = worker_.reload_time();
  for (const HardCheck& check : checks_) time += finalists * check.verify_time;
  // The incumbent and the default race too.
  return time + std::max(race_time_, kUsualLateRounds * (finalists + 2) * sample_time_);
}

std::vector<int> Referee::pass_hard_checks(std::vector<int> positions) {
  const auto has_failed = [&](int position) { return book_[position].status != TrialStatus::ok; };
  for (int check = 0; check < std::ssize(checks_); ++check) {
    // The caller's reference has shown that the default is no judge of the others.
    if (check > 0 && checks_[check].reference_config &&
        book_[fallback_].status == TrialStatus::wrong)
      continue;
    for (const int position : positions) {
      // It passed the first when it was timed, unless that was in another process.
      if (has_failed(position) || (check == 0 && !book_[position].is_resumed)) continue;
      if (check > 0 && checks_[check].reference_config == book_[position].config) continue;
      if (!load(check)) break;
      try {
        const Clock::time_point began = Clock::now();
        book_.amend(position, worker_.verify(book_[position].config, check));
        checks_[check].verify_time = elapsed_since(began);
      } catch (const Error& failure) {
        book_.amend(position, failure);
      }
    }
  }
  std::erase_if(positions, has_failed);
  return positions;
}

void Referee::race(std::vector<int> field) {
  if (incumbent_) field.insert(field.begin(), incumbent_->position);
  const auto lane_of = [&](int position) {
    return std::ranges::find(field, position) - field.begin();
  };
  for (const int yardstick : {fallback_, earlier_}) {
    if (book_[yardstick].status == TrialStatus::ok && lane_of(yardstick) == std::ssize(field))
      field.push_back(yardstick);
  }

  was_disturbed_ |= is_busy_();
  const std::optional<RaceTimes> times = try_race(field);
  if (!times) return;
  was_disturbed_ |= is_busy_();
  const int winner = was_disturbed_ ? 0 : pick_winner(*times);
  const auto time_of = [&](int position) -> std::optional<double> {
    if (lane_of(position) == std::ssize(field)) return std::nullopt;
    return median((*times)[lane_of(position)]);
  };
  incumbent_ = {field[winner], median((*times)[winner]), time_of(fallback_), time_of(earlier_)};
}

/// A failure that shows only now cannot be pinned on one config, so no challenger is trusted.
std::optional<RaceTimes> Referee::try_race(const std::vector<int>& field) {
  std::vector<Config> configs;
  configs.reserve(field.size());
  for (const int position : field) configs.push_back(book_[position].config);
  worker_.load(0);
  try {
    const Clock::time_point began = Clock::now();
    RaceTimes times = worker_.race(configs, race_duration_);
    race_time_ = elapsed_since(began);
    sample_time_ = race_time_ / (times.size() * times.front().size());
    return times;
  } catch (const Error& failure) {
    const Error shared(failure.kind(), fmt::format("in the final race: {}", failure.what()));
    for (const int position : field) {
      if (!incumbent_ ||
          (position != incumbent_->position && position != fallback_ && position != earlier_))
        book_.amend(position, shared);
    }
    return std::nullopt;
  }
}

}  // namespace hone
