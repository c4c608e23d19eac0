#include "device/cuda/driver.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "system/cuda_search.hpp"

namespace hone::cuda {
namespace {

constexpr int kOldestDriver = 12040;
constexpr std::string_view kHostHint =
    "To check kernels without a GPU, choose the host device (--device host, or device=\"host\" in "
    "Python)";

// After these the context is dead for the rest of the process.
constexpr std::array kStickyErrors = {226, 700, 702, 710, 714, 715, 716,
                                      717, 718, 719, 721, 810, 911};

std::string describe(const Driver& api, CUresult result) {
  const char* name = "unknown";
  const char* text = "an error that the driver does not know";
  if (api.get_error_name(result, &name) != CUDA_SUCCESS)
    return fmt::to_string(static_cast<int>(result));
  api.get_error_string(result, &text);
  return fmt::format("{} ({})", text, name);
}

Driver load_driver() {
  const std::optional<int> version = driver_version();
  if (!version) {
    fail(ErrorKind::unavailable,
         "no NVIDIA driver was found (libcuda.so.1). Install driver 550 or later, or start the "
         "container with --gpus all. {}",
         kHostHint);
  }
  if (*version < kOldestDriver) {
    fail(ErrorKind::unavailable, "the NVIDIA driver supports only CUDA {}.{}. Install 550 or later",
         *version / 1000, *version % 1000 / 10);
  }
  PFN_cuGetProcAddress_v12000 get_address = nullptr;
  SharedLibrary::open("libcuda.so.1")->load(get_address, "cuGetProcAddress_v2");
  const auto find = [&](const char* symbol, int symbol_version) {
    void* address = nullptr;
    get_address(symbol, &address, symbol_version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (address == nullptr) fail(ErrorKind::unavailable, "the NVIDIA driver has no {}", symbol);
    return address;
  };

  Driver api{};
#define HONE_LOAD(member, symbol, version) \
  api.member = reinterpret_cast<decltype(api.member)>(find(#symbol, version));
  HONE_DRIVER_FUNCTIONS(HONE_LOAD)
#undef HONE_LOAD

  if (const CUresult result = api.init(0); result != CUDA_SUCCESS) {
    fail(ErrorKind::unavailable,
         "the NVIDIA driver does not start: {}. Check nvidia-smi and CUDA_VISIBLE_DEVICES. {}",
         describe(api, result), kHostHint);
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = load_driver();
  return kDriver;
}

void throw_driver_error(CUresult result, std::string_view action) {
  const std::string cause = describe(driver(), result);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorKind::out_of_memory,
         "cannot {}: the GPU is out of memory. Free some, or use a smaller shape", action);
  }
  const bool sticky =
      std::find(kStickyErrors.begin(), kStickyErrors.end(), result) != kStickyErrors.end();
  if (sticky) fail(ErrorKind::fault, "a kernel failed on the GPU: {}", cause);
  fail(ErrorKind::launch, "cannot {}: {}", action, cause);
}

}  // namespace hone::cuda
