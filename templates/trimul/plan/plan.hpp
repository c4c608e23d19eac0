#pragma once

#include "hone/op/device_info.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// Pack, front, contraction, back.
Plan fused_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device);

/// Just the steps that fill what a call saves for its backward pass. It leaves y alone.
Plan planes_plan(Sizes sizes, const DeviceInfo& device);

}  // namespace hone::trimul_op
