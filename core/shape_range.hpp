#pragma once

#include "hone/op/op.hpp"

namespace hone {

/// The problems of one op that differ only in a few sizes, each within its bounds.
class ShapeRange {
 public:
  static constexpr std::size_t kMostAxes = 4;

  struct Axis {
    std::string field;
    i64 low;
    i64 high;
    i64 multiple_of;
  };

  /// Whether a shape has a value such as "64..4096".
  static bool is_range(const Config& shape);

  /// A size is "LOW..HIGH", or the name of such a size, or fixed. One that is left out takes its
  /// default in each problem. Throws if that makes no range.
  ShapeRange(const Op& op, const Config& shape);

  const Op& op() const { return *op_; }
  const std::vector<Axis>& axes() const { return axes_; }
  /// In the op's order, with every field but those whose default varies. This is its key.
  std::string to_string() const;

  /// `sizes` has a value for each axis. Throws if the op does not take that problem.
  Problem at(const Config& sizes) const;
  Config sizes_of(const Problem& problem) const;
  bool contains(const Problem& problem) const;
  /// Each axis at one of its ends, from all low to all high.
  std::vector<Config> corners() const;

 private:
  Config values_at(const Config& sizes) const;

  const Op* op_;
  std::vector<Axis> axes_;
  std::map<std::string, std::string> ties_;  ///< From a field to the axis that it equals.
  Config fixed_;
};

/// Of a size, on the scale on which ranges are sampled.
double octaves_of(const Value& size);

/// The Euclidean distance on that scale between two sets of the same sizes.
double octaves_between(const Config& one, const Config& other);

}  // namespace hone
