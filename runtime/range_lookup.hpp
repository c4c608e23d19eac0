// Finding a problem's place in a stored range.
#pragma once

#include "cache/range.hpp"
#include "core/shape_range.hpp"

namespace hone {

/// Nothing if another release stored it, with fields that the op does not have.
std::optional<ShapeRange> shapes_of(const Range& range, const Op& op);

/// The sample whose times stand for those at `sizes`. That is the nearest, unless one nearly as
/// near has times for more of the `valid` members, as an aligned size does beside a ragged one.
const RangeSample& sample_for(const Range& range, const Config& sizes,
                              const std::vector<std::size_t>& valid = {});

}  // namespace hone
