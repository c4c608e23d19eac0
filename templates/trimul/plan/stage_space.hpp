// The parameters of the front and the back.
#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

void add_stage_space(Space& space, const Form& form, const DeviceInfo& device);
/// `config` has the parameters that do not belong to one stage.
void add_stage_default(Config& config, const Form& form, const DeviceInfo& device);

}  // namespace hone::trimul_op
