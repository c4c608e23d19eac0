#include "runtime/range_lookup.hpp"

#include <algorithm>

#include "core/config.hpp"
#include "hone/error.hpp"

namespace hone {

std::optional<ShapeRange> shapes_of(const Range& range, const Op& op) try {
  ShapeRange shapes(op, parse_assignments(range.key.shape));
  if (shapes.to_string() != range.key.shape) return std::nullopt;
  return shapes;
} catch (const Error&) {
  return std::nullopt;
}

const RangeSample& sample_for(const Range& range, const Config& sizes,
                              const std::vector<std::size_t>& valid) {
  constexpr double kOctavesForEachUntimed = 0.5;
  return *std::ranges::min_element(range.samples, {}, [&](const RangeSample& sample) {
    const auto untimed =
        std::ranges::count_if(valid, [&](std::size_t member) { return !sample.times_us[member]; });
    return octaves_between(sizes, sample.sizes) +
           kOctavesForEachUntimed * static_cast<double>(untimed);
  });
}

}  // namespace hone
