// Sound conclusions from noisy clocks.
#pragma once

#include <functional>
#include <vector>

#include "hone/tune.hpp"

namespace hone {

double median(std::vector<double> values);

/// The interquartile range over the median.
double spread(std::vector<double> values);

/// Their median, or the least if they are too few for that to hide a slow first one.
double candidate_time(const std::vector<double>& times_us);

/// Whether a candidate's times so far put it too far behind `best_us` to be worth more samples.
bool is_hopeless(const std::vector<double>& times_us, double best_us);

/// times[contender][round].
using RaceTimes = std::vector<std::vector<double>>;

/// A race that is out of time ends by this round.
constexpr int kMostLateRounds = 16;

/// Times all contenders in turn, round after round, so that drift hits them alike. Each round
/// starts with another. It stops at `duration`, but only after enough rounds to judge.
RaceTimes race(int contenders, const std::function<double(int)>& sample_us, Seconds duration);

/// Contender 0 is the incumbent. It stays unless another beat it, round for round, more often than
/// chance explains and by enough to matter.
int pick_winner(const RaceTimes& times);

}  // namespace hone
