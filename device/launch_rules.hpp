#pragma once

#include <span>

#include "core/binary.hpp"
#include "hone/op/op.hpp"

namespace hone {

constexpr std::size_t kMaxKernelArguments = 64;
constexpr int kTensorMapBytes = 128;

/// Throws ErrorKind::launch if the hardware would refuse the grid, block, cluster or shared memory.
void check_launch_size(const Launch& launch, const DeviceInfo& device, const Resources& used);

/// Also throws if the arguments are not the sizes of the kernel's parameters. Both devices apply
/// it, so the host finds these too.
void check_launch(const Launch& launch, const std::vector<Operand>& operands,
                  const DeviceInfo& device, const Resources& used,
                  std::span<const int> parameter_bytes);

/// Throws if the launch would fill one of the kernel's variables past its end.
void check_fill(const Launch& launch, std::size_t index, std::size_t variable_bytes);

}  // namespace hone
