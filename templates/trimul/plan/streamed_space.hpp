// The parameters of the front and the back that stream pairs.
#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// Whether those kernels take the problem. Otherwise the general ones do.
bool streams_pairs(const Form& form, const DeviceInfo& device);

void add_streamed_space(Space& space, const Form& form);
/// `config` has the parameters that do not belong to one stage.
void add_streamed_default(Config& config, const Form& form);

}  // namespace hone::trimul_op
