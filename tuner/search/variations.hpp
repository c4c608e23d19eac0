#pragma once

#include <algorithm>
#include <vector>

#include "tuner/search/domain.hpp"

namespace hone {

/// The points that differ from `centre` in one parameter, by a step or by going to an end. Every
/// parameter has a turn before any has its second.
inline std::vector<Point> variations_of(const Domain& domain, const Point& centre) {
  std::vector<Point> points;
  for (int turn = 0; turn < 4; ++turn) {
    for (std::size_t axis = 0; axis < centre.size(); ++axis) {
      const int last = static_cast<int>(domain.axes[axis].values.size()) - 1;
      const int choices[] = {centre[axis] + 1, centre[axis] - 1, 0, last};
      Point point = centre;
      point[axis] = std::clamp(choices[turn], 0, last);
      if (point != centre) points.push_back(std::move(point));
    }
  }
  return points;
}

/// The valid points that a guided search from `centre` starts with: the hints, and then, until
/// there are `most`, its variations and theirs. One change often breaks a constraint that a second
/// mends.
inline std::vector<Point> opening_points(const Domain& domain, const std::vector<Config>& hints,
                                         const Point& centre, int most) {
  std::vector<Point> points;
  const auto add = [&](Point point) {
    if (domain.admit(point) && point != centre &&
        std::find(points.begin(), points.end(), point) == points.end())
      points.push_back(std::move(point));
  };
  for (const Config& hint : hints) {
    if (std::optional<Point> point = domain.point_of(hint)) add(std::move(*point));
  }
  const auto add_variations = [&](const Point& of) {
    for (Point& point : variations_of(domain, of)) {
      if (std::ssize(points) < most) add(std::move(point));
    }
  };
  add_variations(centre);
  for (const Point& point : variations_of(domain, centre)) add_variations(point);
  return points;
}

}  // namespace hone
