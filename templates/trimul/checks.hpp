#pragma once

#include <vector>

#include "hone/op/op.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

std::vector<Check> make_checks(const Sizes& sizes, const std::vector<Operand>& operands);

}  // namespace hone::trimul_op
