#pragma once

#include "core/binary.hpp"
#include "device/cuda/driver.hpp"
#include "hone/op/device_info.hpp"

namespace hone::cuda {

/// One copy of a kernel's code and variables. It belongs to no context, so it runs in whichever the
/// caller is in, and outlives any of them.
class LoadedKernel {
 public:
  LoadedKernel(const Binary& binary, int gpu, const DeviceInfo& device);

  /// For a launch, in any context.
  CUfunction handle() const { return reinterpret_cast<CUfunction>(kernel_); }
  /// These two load it into the current context, if it is not there yet.
  CUfunction function() const;
  std::pair<CUdeviceptr, std::size_t> variable(const std::string& symbol) const;

  int static_shared_bytes() const { return static_shared_bytes_; }

 private:
  OwnedLibrary library_;
  CUkernel kernel_ = nullptr;
  int static_shared_bytes_ = 0;
};

}  // namespace hone::cuda
