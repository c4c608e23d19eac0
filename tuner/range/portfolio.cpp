#include "tuner/range/portfolio.hpp"

#include <algorithm>
#include <cmath>

#include "cache/range.hpp"

namespace hone {
namespace {

// A config must gain this much at one sample, or the lesser amount over all of them.
constexpr double kLeastGainSomewhere = 0.015;
constexpr double kLeastMeanGain = 0.003;

/// The logarithm of the ratio. Running where nothing did counts for more than any speed-up.
double gain_over(std::optional<double> best_us, std::optional<double> time_us) {
  constexpr double kOverNothing = 10;
  if (!time_us) return 0;
  return best_us ? std::max(std::log(*best_us / *time_us), 0.0) : kOverNothing;
}

}  // namespace

std::vector<std::size_t> choose_portfolio(const std::vector<RangeSample>& samples) {
  std::vector<std::size_t> portfolio;
  std::vector<std::optional<double>> best(samples.size());
  std::size_t next = 0;
  do {
    portfolio.push_back(next);
    for (std::size_t at = 0; at < samples.size(); ++at) {
      if (gain_over(best[at], samples[at].times_us[next]) > 0)
        best[at] = samples[at].times_us[next];
    }
    next = 0;
    double most = 0;
    for (std::size_t config = 1; !samples.empty() && config < samples.front().times_us.size();
         ++config) {
      double mean = 0;
      double peak = 0;
      for (std::size_t at = 0; at < samples.size(); ++at) {
        const double gain = gain_over(best[at], samples[at].times_us[config]);
        mean += gain / static_cast<double>(samples.size());
        peak = std::max(peak, gain);
      }
      if (mean <= most || (peak < kLeastGainSomewhere && mean < kLeastMeanGain)) continue;
      most = mean;
      next = config;
    }
  } while (next > 0 && portfolio.size() <= kMostInPortfolio);
  return portfolio;
}

std::vector<RangeSample> restricted_to(const std::vector<std::size_t>& portfolio,
                                       const std::vector<RangeSample>& samples) {
  std::vector<RangeSample> kept;
  for (const RangeSample& sample : samples) {
    RangeSample narrow{sample.sizes, {}};
    for (const std::size_t config : portfolio) narrow.times_us.push_back(sample.times_us[config]);
    if (!ranking_at(narrow).empty()) kept.push_back(std::move(narrow));
  }
  return kept;
}

}  // namespace hone
