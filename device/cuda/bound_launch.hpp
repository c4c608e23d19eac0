#pragma once

#include <string>
#include <vector>

#include "device/cuda/kernel_copies.hpp"
#include "device/device.hpp"

namespace hone::cuda {

/// A launch step with its function loaded, checked and its grid resolved.
class BoundLaunch {
 public:
  BoundLaunch(KernelCopies& copies, const Launch& launch, const std::vector<Operand>& operands,
              const DeviceInfo& device);

  void enqueue(const Invocation& invocation, CUstream stream) const;

  /// The same launch by cuLaunchKernel alone. Null if that cannot express it.
  std::function<void()> bare(const Invocation& invocation) const;

 private:
  CUlaunchConfig config(CUstream stream) const;
  void add_attributes(const DeviceInfo& device);
  void fill_variables(const LoadedKernel& kernel, const Invocation& invocation,
                      CUstream stream) const;
  i64 resident_blocks(const DeviceInfo& device) const;

  KernelCopies* copies_;
  Launch launch_;
  std::string action_;
  std::vector<CUlaunchAttribute> attributes_;
};

}  // namespace hone::cuda
