#include "device/cuda/loaded_kernel.hpp"

namespace hone::cuda {
namespace {

constexpr std::string_view kLoading = "load a kernel";

}  // namespace

LoadedKernel::LoadedKernel(const Binary& binary, int gpu, const DeviceInfo& device) {
  CUlibrary loaded = nullptr;
  check(
      driver().library_load(&loaded, binary.image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
      kLoading);
  library_.reset(loaded);
  check(driver().library_kernel(&kernel_, loaded, binary.symbol.c_str()), kLoading);
  check(driver().kernel_attribute(&static_shared_bytes_, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                  kernel_, gpu),
        kLoading);

  // Many plans share it, so it gets the most that any of them could need.
  const auto allow = [&](CUfunction_attribute attribute, int value) {
    check(driver().kernel_set_attribute(attribute, value, kernel_, gpu), kLoading);
  };
  allow(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        device.shared_bytes_per_block - static_shared_bytes_);
  if (device.has_clusters()) allow(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

CUfunction LoadedKernel::function() const {
  CUfunction function = nullptr;
  check(driver().kernel_function(&function, kernel_), kLoading);
  return function;
}

std::pair<CUdeviceptr, std::size_t> LoadedKernel::variable(const std::string& symbol) const {
  std::pair<CUdeviceptr, std::size_t> found;
  check(driver().library_variable(&found.first, &found.second, library_.get(), symbol.c_str()),
        "find a kernel's variable");
  return found;
}

}  // namespace hone::cuda
