#include "device/cuda/bound_library_call.hpp"

#include "core/fail.hpp"
#include "system/cuda_search.hpp"

namespace hone::cuda {

BoundLibraryCall::BoundLibraryCall(Device& device, const LibraryCall& call)
    : buffers_(call.buffers) {
  const std::optional<SharedLibrary> library = open_cuda_library(call.library);
  if (!library) {
    fail(ErrorKind::unavailable, "lib{} was not found. {}", call.library,
         cuda_library_remedy(call.library));
  }
  const auto symbol = [&](const char* name) {
    void* address = nullptr;
    library->load(address, name);
    return address;
  };
  const auto allocate = [&](i64 bytes) {
    return memory_.emplace_back(device.allocate(bytes)).get();
  };
  enqueue_ = call.bind({symbol, allocate});
}

void BoundLibraryCall::enqueue(const Invocation& invocation, CUstream stream) const {
  std::vector<void*> addresses;
  addresses.reserve(buffers_.size());
  for (const Ref buffer : buffers_) addresses.push_back(invocation.pointer(buffer));
  enqueue_(addresses, stream);
}

}  // namespace hone::cuda
