#include "tuner/search/domain.hpp"

#include <algorithm>

namespace hone {

Domain Domain::of_stage(const Space& space, const std::string& stage, const Config& base) {
  Domain domain{space.parameters_of(stage), {}};
  domain.admit = [&space, base, axes = domain](Point& point) {
    const Config config = space.settled(axes.config_at(point, base));
    point = *axes.point_of(config);
    return space.meets_constraints(config);
  };
  return domain;
}

double Domain::volume() const {
  double product = 1;
  for (const Parameter& axis : axes) product *= static_cast<double>(axis.values.size());
  return product;
}

bool Domain::advance(Point& point) const {
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    if (++point[axis] < axes[axis].values.size()) return true;
    point[axis] = 0;
  }
  return false;
}

Config Domain::config_at(const Point& point, Config base) const {
  for (std::size_t axis = 0; axis < axes.size(); ++axis)
    base[axes[axis].name] = axes[axis].values[point[axis]];
  return base;
}

std::optional<Point> Domain::point_of(const Config& config) const {
  Point point;
  for (const Parameter& axis : axes) {
    const auto given = config.find(axis.name);
    if (given == config.end()) return std::nullopt;
    const auto found = std::find(axis.values.begin(), axis.values.end(), given->second);
    if (found == axis.values.end()) return std::nullopt;
    point.push_back(found - axis.values.begin());
  }
  return point;
}

}  // namespace hone
