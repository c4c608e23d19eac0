#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

Space model_space(const Pass& pass, const DeviceInfo& device);
Config default_model_config(const Pass& pass, const DeviceInfo& device);
Plan model_plan(const Pass& pass, const Config& config, const DeviceInfo& device);

}  // namespace hone::rwkv7_op
