// What a config makes of a block's shared memory and registers.
#pragma once

#include "hone/config.hpp"
#include "hone/op/device_info.hpp"
#include "templates/trimul/kernels/layout.hpp"

namespace hone::trimul_op {

bool stores_gate(const Config& config);

FrontLayout front_layout(const Form& form, const Config& config, int sides = 2);
/// A recomputed gate gets as deep a ring as there is room for.
BackLayout back_layout(const Form& form, const Config& config, const DeviceInfo& device);
/// How the back reads x for a recomputed gate: it holds it if there is room.
const char* back_input(const Form& form, const Config& config);

// These estimates only rule out configs that would spill heavily; the tuner judges the rest.
bool front_fits_registers(const Form& form, const Config& config);
bool back_fits_registers(const Form& form, const Config& config);

}  // namespace hone::trimul_op
