#include "device/device.hpp"

#include "device/cuda/cuda_device.hpp"
#include "device/cuda/gpus.hpp"
#include "device/host/host_device.hpp"
#include "hone/error.hpp"

namespace hone {

std::unique_ptr<Device> open_device(DeviceId id) {
  if (id.kind == DeviceId::Kind::host) return std::make_unique<host::HostDevice>();
  return std::make_unique<cuda::CudaDevice>(cuda::resolve_gpu(id.index));
}

DeviceId resolve_device(DeviceId id) {
  return id.kind == DeviceId::Kind::host ? id : DeviceId::cuda(cuda::resolve_gpu(id.index));
}

DeviceInfo describe_device(DeviceId id) {
  if (id.kind == DeviceId::Kind::host) return DeviceInfo::typical("host");
  return cuda::describe_gpu(cuda::resolve_gpu(id.index));
}

std::optional<std::string> gemm_library_of(const DeviceInfo& device) {
  if (device.is_host) return "host GEMM";
  static const std::optional<std::string> kVersion = []() -> std::optional<std::string> {
    try {
      return cuda::lt::api().version;
    } catch (const Error&) {
      return std::nullopt;
    }
  }();
  return kVersion;
}

int gpu_count() { return cuda::count_gpus(); }

}  // namespace hone
