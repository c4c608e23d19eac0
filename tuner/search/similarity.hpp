#pragma once

#include <span>

#include "tuner/search/domain.hpp"

namespace hone {

/// From the squares of `count` surprises, and two made-up ones of 1 that steady it.
inline double likeliest_variance(double squares, double count) {
  return (squares + 2) / (count + 2);
}

/// How alike the times of two points are expected to be: exp(-(a weighted sum of distances)).
///
/// On each axis two values are apart by being different at all, by their order if they are numbers,
/// and by what is left once 2 no longer divides them, which matters to warps and to memory. The
/// weights are learnt.
class Similarity {
 public:
  /// A point's likeness to each value of each axis. The product over the axes is the similarity.
  using Profile = std::vector<std::vector<float>>;

  explicit Similarity(const Domain& domain);

  Profile profile(const Point& point) const;

  /// On how many axes the point has another integer than a power of two, where there is one.
  int awkwardness(const Point& point) const;

  /// The variance of a measurement, as a share of that of the scores.
  static double noise();

  /// Moves the weights toward those that best explain the scores, which have unit variance.
  void fit(std::span<const Point> points, std::span<const double> scores);

 private:
  struct Feature {
    std::size_t axis;
    std::vector<double> places;  ///< Of each value, from 0 to 1. Empty if only identity counts.
    double usual;                ///< The logarithm of the weight, before anything is known.
    double log_weight = usual;

    double distance(int a, int b) const;
  };

  void add_features(std::size_t axis, const std::vector<Value>& values, double usual);

  std::vector<std::size_t> lengths_;
  std::vector<Feature> features_;
  std::vector<std::vector<bool>> is_awkward_;
};

}  // namespace hone
