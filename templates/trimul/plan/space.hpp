#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

Space make_space(const Sizes& sizes, const DeviceInfo& device);
Config make_default_config(const Sizes& sizes, const DeviceInfo& device);

}  // namespace hone::trimul_op
