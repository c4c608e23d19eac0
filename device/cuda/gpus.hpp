// What can be learnt of the GPUs without a context.
#pragma once

#include "hone/op/device_info.hpp"

namespace hone::cuda {

int count_gpus();
/// Checks an index, or turns DeviceId::kCurrent into one.
int resolve_gpu(int index);
DeviceInfo describe_gpu(int index);

}  // namespace hone::cuda
