#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// Whether the pass is of one token, and the device can run the persistent kernel for it.
bool one_token_fits(const Pass& pass, const DeviceInfo& device);

/// Whether that kernel's ring is also long enough to keep memory busy while its blocks wait.
bool one_token_suits(const Pass& pass, const DeviceInfo& device);

/// Whether the config chooses it.
bool is_persistent(const Config& config);

Plan one_token_plan(const Pass& pass, const Config& config, const DeviceInfo& device);

}  // namespace hone::rwkv7_op
