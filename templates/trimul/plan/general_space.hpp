// The parameters of the front and the back that take every form on every GPU.
#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

void add_general_space(Space& space, const Form& form, const DeviceInfo& device);
/// `config` has the parameters that do not belong to one stage.
void add_general_default(Config& config, const Form& form, const DeviceInfo& device);

}  // namespace hone::trimul_op
