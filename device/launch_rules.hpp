#pragma once

#include <span>

#include "hone/op/op.hpp"

namespace hone {

constexpr std::size_t kMaxKernelArguments = 64;
constexpr int kTensorMapBytes = 128;

/// Throws ErrorKind::launch if the hardware would refuse the grid, block, cluster or shared memory.
void check_launch_size(const Launch& launch, const DeviceInfo& device, int static_shared_bytes);

/// Also throws if the arguments are not the sizes of the kernel's parameters. Both devices apply
/// it, so the host finds these too.
void check_launch(const Launch& launch, const std::vector<Operand>& operands,
                  const DeviceInfo& device, int static_shared_bytes,
                  std::span<const int> parameter_bytes);

}  // namespace hone
