#include "tuner/timing.hpp"

#include <algorithm>
#include <cmath>

#include "system/deadline.hpp"

namespace hone {
namespace {

// Five is the fewest rounds in which a contender can win by two standard deviations.
constexpr int kFewestRounds = 5;
constexpr int kMostRounds = 101;
constexpr double kSmallestGain = 0.003;
constexpr double kLargeGain = 0.03;
constexpr double kFarBehind = 1.2;
constexpr double kBehind = 1.05;

/// Round for round, over the incumbent's time.
std::vector<double> ratios_of(const RaceTimes& times, int contender) {
  std::vector<double> ratios(times.front().size());
  std::transform(times[contender].begin(), times[contender].end(), times.front().begin(),
                 ratios.begin(), std::divides());
  return ratios;
}

bool is_beyond_chance(const std::vector<double>& ratios) {
  const auto rounds = static_cast<double>(ratios.size());
  const auto wins = std::count_if(ratios.begin(), ratios.end(), [](double r) { return r < 1; });
  return static_cast<double>(wins) >= rounds / 2 + std::sqrt(rounds);
}

/// In a short race, one disturbed sample would otherwise throw a large gain away.
bool has_unproven_gain(const RaceTimes& times) {
  for (int contender = 1; contender < std::ssize(times); ++contender) {
    const std::vector<double> ratios = ratios_of(times, contender);
    if (median(ratios) < 1 - kLargeGain && !is_beyond_chance(ratios)) return true;
  }
  return false;
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double spread(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const std::size_t quarter = values.size() / 4;
  return (values[values.size() - 1 - quarter] - values[quarter]) / std::max(median(values), 1e-9);
}

double candidate_time(const std::vector<double>& times_us) {
  return times_us.size() < 3 ? std::ranges::min(times_us) : median(times_us);
}

// Noise only adds to a time, so the least is judged. The first may include recording a graph.
bool is_hopeless(const std::vector<double>& times_us, double best_us) {
  if (times_us.size() < 2) return false;
  return std::ranges::min(times_us) > best_us * (times_us.size() < 4 ? kFarBehind : kBehind);
}

RaceTimes race(int contenders, const std::function<double(int)>& sample_us, Seconds duration) {
  const Deadline deadline(duration);
  RaceTimes times(contenders);
  for (int round = 0; round < kMostRounds; ++round) {
    const bool is_late = round >= kFewestRounds && deadline.passed();
    if (is_late && (round >= kMostLateRounds || !has_unproven_gain(times))) break;
    for (int turn = 0; turn < contenders; ++turn) {
      const int contender = (round + turn) % contenders;
      times[contender].push_back(sample_us(contender));
    }
  }
  return times;
}

int pick_winner(const RaceTimes& times) {
  int winner = 0;
  double best_ratio = 1 - kSmallestGain;
  for (int contender = 1; contender < std::ssize(times); ++contender) {
    const std::vector<double> ratios = ratios_of(times, contender);
    if (const double ratio = median(ratios); is_beyond_chance(ratios) && ratio < best_ratio) {
      winner = contender;
      best_ratio = ratio;
    }
  }
  return winner;
}

}  // namespace hone
