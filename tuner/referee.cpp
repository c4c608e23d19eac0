#include "tuner/referee.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace hone {

Referee::Referee(TrialBook& book, WorkerClient& worker, const std::vector<Check>& checks,
                 int fallback, std::function<bool()> is_busy)
    : book_(book), worker_(worker), fallback_(fallback), is_busy_(std::move(is_busy)) {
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

bool Referee::confirm(const std::vector<int>& ranked) {
  const std::size_t at_once = incumbent_ ? 3 : 5;
  for (std::size_t next = 0; next < ranked.size(); next += at_once) {
    const auto few = std::span(ranked).subspan(next, std::min(at_once, ranked.size() - next));
    std::vector<int> finalists = pass_hard_checks({few.begin(), few.end()});
    if (!finalists.empty()) return race(std::move(finalists));
  }
  return false;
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
        book_.amend(position, worker_.verify(book_[position].config, check));
      } catch (const Error& failure) {
        book_.amend(position, failure);
      }
    }
  }
  std::erase_if(positions, has_failed);
  return positions;
}

bool Referee::race(std::vector<int> field) {
  if (incumbent_) field.insert(field.begin(), incumbent_->position);
  // The default runs along, so that the speed-up that is reported compares like with like.
  const bool default_is_sound = book_[fallback_].status == TrialStatus::ok;
  const auto default_lane = std::find(field.begin(), field.end(), fallback_) - field.begin();
  if (default_is_sound && default_lane == std::ssize(field)) field.push_back(fallback_);

  was_disturbed_ |= is_busy_();
  const std::optional<RaceTimes> times = try_race(field);
  if (!times) return false;
  was_disturbed_ |= is_busy_();
  const int winner = was_disturbed_ ? 0 : pick_winner(*times);
  incumbent_ = {field[winner], median((*times)[winner]),
                default_is_sound ? std::optional(median((*times)[default_lane])) : std::nullopt};
  return true;
}

/// A failure that shows only now cannot be pinned on one config, so no challenger is trusted.
std::optional<RaceTimes> Referee::try_race(const std::vector<int>& field) {
  std::vector<Config> configs;
  configs.reserve(field.size());
  for (const int position : field) configs.push_back(book_[position].config);
  worker_.load(0);
  try {
    return worker_.race(configs);
  } catch (const Error& failure) {
    const Error shared(failure.kind(), fmt::format("in the final race: {}", failure.what()));
    for (const int position : field) {
      if (!incumbent_ || (position != incumbent_->position && position != fallback_))
        book_.amend(position, shared);
    }
    return std::nullopt;
  }
}

}  // namespace hone
