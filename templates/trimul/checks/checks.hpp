#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

std::vector<Check> trimul_checks(const Sizes& sizes);

/// Packed weights are right if a small TriMul that takes them is.
std::vector<Check> pack_checks(const Layer& layer, const DeviceInfo& device);

}  // namespace hone::trimul_op
