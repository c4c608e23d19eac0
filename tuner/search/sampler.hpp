#pragma once

#include <random>
#include <unordered_set>

#include "tuner/search/domain.hpp"

namespace hone {

/// Finds valid points of a domain, each at most once.
class Sampler {
 public:
  /// The domain must outlive it.
  Sampler(const Domain& domain, std::uint64_t seed);

  /// Whether the point is valid and has not been handed out. It then counts as handed out.
  bool claim(Point& point);
  /// Lets a point be found again.
  void release(const Point& point);

  /// A random one. Nothing if none is left, or if a great many draws find none.
  std::optional<Point> draw();
  /// The same, but it gives up once draws mostly find points that were handed out. Where many
  /// points mean the same, that comes long before the domain's volume suggests.
  std::optional<Point> draw_if_plenty();

  /// Those that differ from `centre` on one axis. Where that alone breaks a constraint, a second
  /// axis gives way, since the best configs lie against the constraints.
  std::vector<Point> neighbours(const Point& centre);

 private:
  std::optional<Point> draw(int most_repeats);
  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::uint16_t any_position(std::size_t axis) { return below(domain_.axes[axis].values.size()); }
  std::vector<std::uint16_t> positions_around(std::size_t axis, int centre);

  const Domain& domain_;
  std::mt19937_64 random_;
  bool is_listed_;
  bool is_scarce_ = false;
  std::vector<Point> undrawn_;  ///< If it is listed, or since points became scarce.
  std::unordered_set<Point, PointHash> claimed_;
  int blind_failures_ = 0;    ///< Since the last blind draw that was valid.
  std::vector<Point> trail_;  ///< Valid points, from which to walk if blind draws find none.
};

}  // namespace hone
