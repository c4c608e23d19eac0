#pragma once

#include <string>

#include "hone/op/device_info.hpp"
#include "templates/trimul/layout.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

FrontLayout front_layout(const Sizes& sizes, const Config& config);
BackLayout back_layout(const Sizes& sizes, const Config& config);

/// Pack, front, contraction, back.
Plan fused_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device);

}  // namespace hone::trimul_op
