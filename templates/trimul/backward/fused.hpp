// TriMul's backward pass in bf16, by warp-specialised kernels.
#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

bool has_fused_backward(const Sizes& sizes, const DeviceInfo& device);

Space fused_backward_space(const Sizes& sizes, const DeviceInfo& device);
Config fused_backward_default(const Sizes& sizes, const DeviceInfo& device);
Plan fused_backward_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device);

}  // namespace hone::trimul_op
