#pragma once

#include "core/json.hpp"

namespace hone::cli {

/// Trials in the T4 results format, which other autotuners read. Its times are in milliseconds.
/// Each trial's configuration has its shape's fields too.
Json t4_json(const std::vector<TuneResult>& results);

}  // namespace hone::cli
