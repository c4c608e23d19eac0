#pragma once

#include "tuner/search/cholesky.hpp"
#include "tuner/search/similarity.hpp"

namespace hone {

/// A Gaussian process, kept ready for a pool of candidates. A new trial costs one pass over them.
class Surrogate {
 public:
  struct Forecast {
    std::vector<float> means;  ///< For each candidate from the first that was asked for.
    double variance;           ///< Of the values, before any is known.
  };

  explicit Surrogate(Similarity similarity) : similarity_(std::move(similarity)) {}

  const std::vector<Point>& candidates() const { return candidates_; }
  void add_candidates(std::vector<Point> points);
  /// The last candidate takes its place.
  Point remove_candidate(std::size_t index);

  void add_trial(const Point& point);

  /// From a value for each trial, with a mean of 0 where none is near. A trial that has no value
  /// yet is taken to come out as expected, which keeps the next proposals away from it.
  Forecast forecast(const std::vector<std::optional<double>>& values, std::size_t first) const;

  /// The share of the variance that is left for a candidate.
  float uncertainty(std::size_t index) const { return std::max(uncertainties_[index], 1e-6F); }

 private:
  /// Fills in a trial's row, for the candidates from `first` on.
  void project(std::size_t trial, std::size_t first);

  Similarity similarity_;
  std::vector<Similarity::Profile> trials_;
  Cholesky factor_;
  std::vector<Point> candidates_;
  /// L^-1 times the trials' similarities to the candidates.
  std::vector<std::vector<float>> projections_;
  std::vector<float> uncertainties_;
};

}  // namespace hone
