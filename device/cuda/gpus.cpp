#include "device/cuda/gpus.hpp"

#include <array>

#include "core/fail.hpp"
#include "device/cuda/context.hpp"
#include "hone/device.hpp"

namespace hone::cuda {

int count_gpus() {
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  return count;
}

int resolve_gpu(int index) {
  if (index == DeviceId::kCurrent) index = current_gpu().value_or(0);
  if (const int count = count_gpus(); index < 0 || index >= count) {
    reject("there is no cuda:{}; this machine shows {} GPU(s). See `hone devices`", index, count);
  }
  return index;
}

DeviceInfo describe_gpu(int index) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().device_attribute(&value, which, index), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size(), index), "query the GPU");
  std::size_t memory = 0;
  check(driver().device_memory(&memory, index), "query the GPU");
  return {
      .name = name.data(),
      .capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .memory_bytes = static_cast<i64>(memory)};
}

}  // namespace hone::cuda
