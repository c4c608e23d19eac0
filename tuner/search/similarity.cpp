#include "tuner/search/similarity.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "hone/op/integers.hpp"
#include "tuner/search/cholesky.hpp"

namespace hone {
namespace {

constexpr double kNoise = 0.005;
// What each kind of distance is expected to weigh on an axis of numbers, and how sure that is.
constexpr double kIdentityShare = 0.1;
constexpr double kOrderShare = 2;
constexpr double kOddPartShare = 0.5;
constexpr double kPriorSpread = 1.25;
constexpr int kFitSteps = 8;

std::optional<double> number_in(const Value& value) {
  if (const auto* whole = std::get_if<i64>(&value)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

std::vector<bool> awkward_values(const std::vector<Value>& values) {
  std::vector<bool> is_awkward;
  for (const Value& value : values) {
    const auto* whole = std::get_if<i64>(&value);
    is_awkward.push_back(whole != nullptr && *whole > 0 &&
                         !std::has_single_bit(static_cast<std::uint64_t>(*whole)));
  }
  // A list such as 0, 1, 2, 3 numbers some methods, and holds no sizes.
  if (std::find(values.begin(), values.end(), Value(0)) != values.end())
    is_awkward.assign(values.size(), false);
  return is_awkward;
}

/// Empty if they are all the same.
std::vector<double> from_zero_to_one(std::vector<double> places) {
  const auto [low, high] = std::ranges::minmax(places);
  if (low == high) return {};
  for (double& place : places) place = (place - low) / (high - low);
  return places;
}

}  // namespace

double Similarity::Feature::distance(int a, int b) const {
  if (places.empty()) return a == b ? 0 : 1;
  return (places[a] - places[b]) * (places[a] - places[b]);
}

Similarity::Similarity(const Domain& domain) {
  const auto varying = std::count_if(domain.axes.begin(), domain.axes.end(),
                                     [](const Parameter& axis) { return axis.values.size() > 1; });
  for (std::size_t axis = 0; axis < domain.axes.size(); ++axis) {
    lengths_.push_back(domain.axes[axis].values.size());
    is_awkward_.push_back(awkward_values(domain.axes[axis].values));
    // The more axes there are, the less each can explain.
    if (lengths_.back() > 1)
      add_features(axis, domain.axes[axis].values, -std::log(static_cast<double>(varying)));
  }
}

void Similarity::add_features(std::size_t axis, const std::vector<Value>& values, double usual) {
  const bool is_ordered = values.size() > 2 && std::all_of(values.begin(), values.end(), number_in);
  features_.push_back({axis, {}, usual + std::log(is_ordered ? kIdentityShare : 1)});
  if (!is_ordered) return;

  const bool is_positive = std::all_of(values.begin(), values.end(),
                                       [](const Value& value) { return *number_in(value) > 0; });
  std::vector<double> sizes;
  std::vector<double> odd_parts;
  for (const Value& value : values) {
    sizes.push_back(is_positive ? std::log(*number_in(value)) : *number_in(value));
    const auto* whole = std::get_if<i64>(&value);
    odd_parts.push_back(
        is_positive && whole != nullptr
            ? std::log(*whole >> std::countr_zero(static_cast<std::uint64_t>(*whole)))
            : 0);
  }
  for (auto [places, share] : {std::pair(from_zero_to_one(sizes), kOrderShare),
                               {from_zero_to_one(odd_parts), kOddPartShare}}) {
    if (!places.empty()) features_.push_back({axis, std::move(places), usual + std::log(share)});
  }
}

int Similarity::awkwardness(const Point& point) const {
  int count = 0;
  for (std::size_t axis = 0; axis < point.size(); ++axis)
    count += is_awkward_[axis][point[axis]] ? 1 : 0;
  return count;
}

double Similarity::noise() { return kNoise; }

Similarity::Profile Similarity::profile(const Point& point) const {
  Profile likeness;
  for (const std::size_t length : lengths_) likeness.emplace_back(length, 1.0F);
  for (const Feature& feature : features_) {
    const double weight = std::exp(feature.log_weight);
    std::vector<float>& row = likeness[feature.axis];
    for (int other = 0; other < std::ssize(row); ++other) {
      row[other] *=
          static_cast<float>(std::exp(-weight * feature.distance(point[feature.axis], other)));
    }
  }
  return likeness;
}

// Gradient ascent on a Gaussian process's marginal likelihood, with its variance at its best value
// and a log-normal prior on each weight.
void Similarity::fit(std::span<const Point> points, std::span<const double> scores) {
  const std::size_t count = points.size();
  std::vector<std::vector<float>> distances(features_.size());
  for (std::size_t f = 0; f < features_.size(); ++f) {
    const Feature& feature = features_[f];
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t j = 0; j < i; ++j)
        distances[f].push_back(
            static_cast<float>(feature.distance(points[i][feature.axis], points[j][feature.axis])));
    }
  }
  for (int step = 0; step < kFitSteps; ++step) {
    std::vector<double> pairs(count * (count - 1) / 2);
    for (std::size_t f = 0; f < features_.size(); ++f) {
      const double weight = std::exp(features_[f].log_weight);
      for (std::size_t at = 0; at < pairs.size(); ++at) pairs[at] -= weight * distances[f][at];
    }
    for (double& pair : pairs) pair = std::exp(pair);
    Cholesky factor;
    for (std::size_t i = 0; i < count; ++i)
      factor.append(std::span(pairs).subspan(i * (i - 1) / 2, i), 1 + kNoise);

    const std::vector<std::vector<double>> inverse = factor.inverse();
    std::vector<double> solved(count);
    for (std::size_t i = 0; i < count; ++i) solved[i] = dot(inverse[i], scores);
    const double variance = likeliest_variance(dot(solved, scores), static_cast<double>(count));
    for (std::size_t i = 0, at = 0; i < count; ++i) {
      for (std::size_t j = 0; j < i; ++j)
        pairs[at++] *= inverse[i][j] - solved[i] * solved[j] / variance;
    }
    for (std::size_t f = 0; f < features_.size(); ++f) {
      Feature& feature = features_[f];
      double slope = 0;
      for (std::size_t at = 0; at < pairs.size(); ++at) slope += pairs[at] * distances[f][at];
      slope = slope * std::exp(feature.log_weight) -
              (feature.log_weight - feature.usual) / (kPriorSpread * kPriorSpread);
      feature.log_weight += std::clamp(slope / std::sqrt(static_cast<double>(count)), -0.4, 0.4);
    }
  }
}

}  // namespace hone
