#pragma once

#include "cache/range.hpp"

namespace hone::cli {

/// A range's part of the report: its configs, and their times against size.
std::string range_section(const Range& range, const std::string& status);

}  // namespace hone::cli
