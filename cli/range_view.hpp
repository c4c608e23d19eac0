// A range, for people and as JSON.
#pragma once

#include "cache/range.hpp"
#include "core/json.hpp"

namespace hone::cli {

/// The best time at a sample, and the geomean over the samples of the default's time over that.
double best_time_us(const RangeSample& sample);
std::optional<double> mean_speedup(const Range& range);

/// "the default" for member 0, and for another what it changes in that.
std::string member_name(const Range& range, std::size_t member);

Json range_json(const Range& range);

/// Its configs, and their times against size.
void print_range(const Range& range);

}  // namespace hone::cli
