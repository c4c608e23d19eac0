// The three ops' plans.
#pragma once

#include "templates/pair/problem.hpp"

namespace hone::pair_op {

Plan attention_plan(const Attention& attention, const Config& config, const DeviceInfo& device);
Plan update_plan(const Update& update, const Config& config, const DeviceInfo& device);
Plan transition_plan(const Layer& layer, const Config& config, const DeviceInfo& device);

/// The lowest workspace limit that every config can keep to.
i64 least_workspace(const Update& update);

}  // namespace hone::pair_op
