#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "hone/op/space.hpp"

namespace hone {

/// For each axis, the position of one of its values.
using Point = std::vector<std::uint16_t>;

struct PointHash {
  std::size_t operator()(const Point& point) const {
    std::size_t mixed = 0;
    for (const std::uint16_t position : point)
      mixed = (mixed + position) * 0x9E3779B97F4A7C15U + (mixed >> 29U);
    return mixed;
  }
};

/// What a search chooses from. It need never be listed.
struct Domain {
  std::vector<Parameter> axes;
  /// Whether a point is valid. It may first move it to the one that means the same.
  std::function<bool(Point&)> admit;
  /// All the valid points, if they are known beforehand.
  std::vector<Point> listed = {};

  /// One stage's parameters, with all others held at `base`. The space must outlive it.
  static Domain of_stage(const Space& space, const std::string& stage, const Config& base);

  /// The product of the axes' lengths.
  double volume() const;
  /// Steps through all points, valid or not, with the last axis fastest. False after the last.
  bool advance(Point& point) const;

  Config config_at(const Point& point, Config base = {}) const;
  /// Nothing if the config lacks an axis, or has a value that is not on it.
  std::optional<Point> point_of(const Config& config) const;
};

}  // namespace hone
