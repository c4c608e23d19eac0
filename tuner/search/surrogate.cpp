#include "tuner/search/surrogate.hpp"

namespace hone {
namespace {

float likeness(const Similarity::Profile& profile, const Point& point) {
  float product = 1;
  for (std::size_t axis = 0; axis < point.size(); ++axis) product *= profile[axis][point[axis]];
  return product;
}

/// sums += weight terms. Runs of a fixed length are what -O2 vectorises.
void add_multiple(float* __restrict sums, const float* __restrict terms, float weight,
                  std::size_t count) {
  constexpr std::size_t kRun = 16;
  std::size_t at = 0;
  for (; at + kRun <= count; at += kRun) {
    for (std::size_t i = 0; i < kRun; ++i) sums[at + i] += weight * terms[at + i];
  }
  for (; at < count; ++at) sums[at] += weight * terms[at];
}

}  // namespace

void Surrogate::project(std::size_t trial, std::size_t first) {
  std::vector<float>& row = projections_[trial];
  for (std::size_t at = first; at < candidates_.size(); ++at)
    row.push_back(likeness(trials_[trial], candidates_[at]));
  const std::vector<double>& weights = factor_.row(trial);
  for (std::size_t earlier = 0; earlier < trial; ++earlier) {
    add_multiple(row.data() + first, projections_[earlier].data() + first,
                 static_cast<float>(-weights[earlier]), row.size() - first);
  }
  const auto scale = static_cast<float>(1 / weights.back());
  for (std::size_t at = first; at < row.size(); ++at) {
    row[at] *= scale;
    uncertainties_[at] -= row[at] * row[at];
  }
}

void Surrogate::add_candidates(std::vector<Point> points) {
  if (points.empty()) return;
  const std::size_t first = candidates_.size();
  std::move(points.begin(), points.end(), std::back_inserter(candidates_));
  uncertainties_.resize(candidates_.size(), 1);
  for (std::size_t trial = 0; trial < trials_.size(); ++trial) project(trial, first);
}

Point Surrogate::remove_candidate(std::size_t index) {
  const auto take = [index](auto& list) {
    std::swap(list[index], list.back());
    auto taken = std::move(list.back());
    list.pop_back();
    return taken;
  };
  for (std::vector<float>& row : projections_) take(row);
  take(uncertainties_);
  return take(candidates_);
}

void Surrogate::add_trial(const Point& point) {
  std::vector<double> row;
  row.reserve(trials_.size());
  for (const Similarity::Profile& earlier : trials_) row.push_back(likeness(earlier, point));
  factor_.append(row, 1 + similarity_.noise());
  trials_.push_back(similarity_.profile(point));
  projections_.emplace_back();
  project(trials_.size() - 1, 0);
}

Surrogate::Forecast Surrogate::forecast(const std::vector<std::optional<double>>& values,
                                        std::size_t first) const {
  Forecast result{std::vector<float>(candidates_.size() - first), 0};
  std::vector<double> surprises;
  double known = 0;
  for (std::size_t trial = 0; trial < values.size(); ++trial) {
    const std::vector<double>& weights = factor_.row(trial);
    surprises.push_back(values[trial] ? (*values[trial] - dot(surprises, weights)) / weights.back()
                                      : 0);
    known += values[trial] ? 1 : 0;
    add_multiple(result.means.data(), projections_[trial].data() + first,
                 static_cast<float>(surprises.back()), result.means.size());
  }
  result.variance = likeliest_variance(dot(surprises, surprises), known);
  return result;
}

}  // namespace hone
