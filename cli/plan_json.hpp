#pragma once

#include <vector>

#include "core/json.hpp"
#include "hone/op/op.hpp"

namespace hone::cli {

/// A plan for people to read: addresses are named after their operand or workspace region.
Json plan_json(const Plan& plan, const std::vector<Operand>& operands);

}  // namespace hone::cli
