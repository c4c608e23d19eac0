// Where in a range to search and to measure. Nothing here touches a device.
#pragma once

#include <set>

#include "core/shape_range.hpp"
#include "hone/tune_range.hpp"

namespace hone {

/// Every place that it gives is within the range, and is a problem that has a default config.
class Sampling {
 public:
  /// Throws if it finds no such place.
  Sampling(ShapeRange range, DeviceInfo device);

  /// The length of the range's diagonal.
  double octaves() const;

  /// Up to `count` places to search, from the middle outward, aligned and ragged in turn.
  std::vector<Config> anchors(int count) const;

  /// The corners, and powers of two along the diagonal.
  std::vector<Config> landmarks() const;

  /// The middle of the gap between two neighbouring samples where most may be lost: the wider it
  /// is, and the worse that each one's winner does at the other. Nothing once all are narrow. It
  /// gives no place twice.
  std::optional<Config> next(const std::vector<RangeSample>& samples);

  bool is_legal(const Config& sizes) const;

 private:
  /// For each axis, in octaves.
  using Position = std::vector<double>;

  Position position_of(const Config& sizes) const;
  Position along(const std::vector<double>& shares) const;
  /// The legal place at or near it, if there is one. With `bits`, each size has only so many
  /// significant bits.
  std::optional<Config> snapped(const Position& position, int bits) const;

  ShapeRange range_;
  DeviceInfo device_;
  std::set<Position> given_;
};

}  // namespace hone
