#pragma once

#include "hone/op/device_info.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// Pack, front, contraction, back.
Plan fused_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device);

}  // namespace hone::trimul_op
