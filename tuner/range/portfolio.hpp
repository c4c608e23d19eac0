// Choosing the few configs that a range keeps.
#pragma once

#include "hone/tune_range.hpp"

namespace hone {

/// Besides the default. This bounds the compiles of a program that calls every size.
constexpr std::size_t kMostInPortfolio = 8;

/// Indices into the samples' times. It starts with 0, the default, and greedily adds whichever most
/// lowers the geomean of the best times, for as long as one gains enough somewhere.
std::vector<std::size_t> choose_portfolio(const std::vector<RangeSample>& samples);

/// With the times of just those configs, and without the samples at which none of them runs.
std::vector<RangeSample> restricted_to(const std::vector<std::size_t>& portfolio,
                                       const std::vector<RangeSample>& samples);

}  // namespace hone
