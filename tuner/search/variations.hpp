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

}  // namespace hone
