#pragma once

#include <memory>

#include "hone/tune.hpp"
#include "tuner/search/domain.hpp"

namespace hone {

/// What became of a point.
struct Outcome {
  double time;        ///< Infinite for a failure.
  double effort = 0;  ///< The seconds that it took to find out; 0 if that is not known.
};

/// Proposes the points of a domain, each at most once. Proposals may be taken long before their
/// results are in, which lets compiles run ahead.
class Search {
 public:
  virtual ~Search() = default;

  /// Nothing if no more can be found.
  virtual std::optional<Point> propose() = 0;

  /// Takes a point that the caller chose. False if it is not valid, or not new.
  virtual bool adopt(Point& point) = 0;

  /// For a point that was proposed or adopted.
  virtual void report(const Point& /*point*/, Outcome /*outcome*/) {}
};

/// The domain must outlive it.
std::unique_ptr<Search> make_search(Strategy strategy, const Domain& domain, std::uint64_t seed);

}  // namespace hone
