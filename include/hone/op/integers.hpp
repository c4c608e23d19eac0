#pragma once

#include <cstdint>

namespace hone {

using i64 = std::int64_t;

constexpr i64 ceil_div(i64 value, i64 divisor) { return (value + divisor - 1) / divisor; }
constexpr i64 round_up(i64 value, i64 multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace hone
