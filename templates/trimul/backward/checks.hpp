#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

std::vector<Check> backward_checks(const Sizes& sizes);

}  // namespace hone::trimul_op
