#pragma once

#include <memory>
#include <vector>

#include "device/cuda/driver.hpp"
#include "device/device.hpp"

namespace hone::cuda {

class BoundLibraryCall {
 public:
  BoundLibraryCall(Device& device, const LibraryCall& call);

  void enqueue(const Invocation& invocation, CUstream stream) const;

 private:
  std::vector<Ref> buffers_;
  std::vector<std::shared_ptr<void>> memory_;
  LibraryCall::Enqueue enqueue_;
};

}  // namespace hone::cuda
