#pragma once

#include "tuner/search/sampler.hpp"
#include "tuner/search/search.hpp"
#include "tuner/search/surrogate.hpp"

namespace hone {

/// Proposes the point with the most expected gain in speed for its effort, by a Gaussian process.
///
/// It chooses from a pool: random points, the neighbours of the best trials, and those of its own
/// proposals. From time to time it learns which axes matter, and renews the pool.
class GuidedSearch final : public Search {
 public:
  GuidedSearch(const Domain& domain, std::uint64_t seed);

  std::optional<Point> propose() override;
  bool adopt(Point& point) override;
  void report(const Point& point, Outcome outcome) override;

 private:
  struct Tried {
    Point point;
    std::optional<Outcome> outcome = {};
  };

  using Values = std::vector<std::optional<double>>;

  void start(const Point& point);
  Values scores() const;
  Values efforts() const;
  std::vector<float> promise(std::size_t first = 0) const;
  void rebuild();
  void forget_dull_trials();
  std::vector<Point> renewed_pool();

  Sampler sampler_;
  Similarity similarity_;
  Surrogate surrogate_;
  std::vector<Tried> trials_;  ///< Those that the surrogate has.
  int reports_ = 0;
  int next_rebuild_ = 0;
};

}  // namespace hone
