#include "compiler/nvrtc_api.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "core/fail.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

NvrtcApi::Release release_of(const SharedLibrary& library) {
  NvrtcApi::Result (*version)(int*, int*) = nullptr;
  library.load(version, "nvrtcVersion");
  NvrtcApi::Release release;
  version(&release.first, &release.second);
  return release;
}

bool builds_for(const SharedLibrary& library, int capability) {
  if (release_of(library) < NvrtcApi::oldest_for(capability)) return false;
  NvrtcApi::Result (*get)(int*) = nullptr;
  int count = 0;
  library.load(get, "nvrtcGetNumSupportedArchs");
  get(&count);
  std::vector<int> capabilities(count);
  library.load(get, "nvrtcGetSupportedArchs");
  get(capabilities.data());
  return std::find(capabilities.begin(), capabilities.end(), capability) != capabilities.end();
}

// PyTorch loads an NVRTC of its own, which may be older than the GPU.
std::optional<NvrtcApi> load_nvrtc(int capability) {
  const std::optional<SharedLibrary> library = open_cuda_library(
      "nvrtc", [&](const SharedLibrary& each) { return builds_for(each, capability); });
  if (!library) return std::nullopt;
  NvrtcApi api{};
  library->load(api.create_program, "nvrtcCreateProgram");
  library->load(api.destroy_program, "nvrtcDestroyProgram");
  library->load(api.compile_program, "nvrtcCompileProgram");
  library->load(api.add_name, "nvrtcAddNameExpression");
  library->load(api.get_lowered_name, "nvrtcGetLoweredName");
  library->load(api.get_log_size, "nvrtcGetProgramLogSize");
  library->load(api.get_log, "nvrtcGetProgramLog");
  library->load(api.get_cubin_size, "nvrtcGetCUBINSize");
  library->load(api.get_cubin, "nvrtcGetCUBIN");
  library->load(api.get_ptx_size, "nvrtcGetPTXSize");
  library->load(api.get_ptx, "nvrtcGetPTX");
  library->load(api.get_error_string, "nvrtcGetErrorString");
  api.set_flow_callback = library->find<decltype(api.set_flow_callback)>("nvrtcSetFlowCallback");
  api.set_pch_heap_size = library->find<decltype(api.set_pch_heap_size)>("nvrtcSetPCHHeapSize");

  std::tie(api.major, api.minor) = release_of(*library);
  api.path = library->path();
  return api;
}

}  // namespace

NvrtcApi::Release NvrtcApi::oldest_for(int capability) {
  if (capability < 100) return {12, 4};
  if (capability == 100 || capability == 120) return {12, 8};
  return capability == 103 || capability == 121 ? Release{12, 9} : Release{13, 0};
}

const NvrtcApi* NvrtcApi::find(int capability) {
  static std::mutex mutex;
  static std::map<int, std::optional<NvrtcApi>> known;
  const std::lock_guard lock(mutex);
  if (!known.contains(capability)) known.emplace(capability, load_nvrtc(capability));
  const std::optional<NvrtcApi>& api = known.at(capability);
  return api ? &*api : nullptr;
}

const NvrtcApi& NvrtcApi::get(int capability) {
  if (const NvrtcApi* api = find(capability)) return *api;
  const std::optional<SharedLibrary> other = open_cuda_library("nvrtc");
  if (!other) {
    fail(ErrorKind::unavailable, "NVRTC, which compiles the kernels, was not found. {}",
         cuda_library_remedy("cuda-nvrtc"));
  }
  const Release found = release_of(*other);
  const Release needed = std::max(oldest_for(capability), Release{found.first, found.second + 1});
  fail(ErrorKind::unavailable,
       "{} is NVRTC {}.{}, and sm_{} needs {}.{} or later. Install that CUDA toolkit or "
       "`pip install --upgrade nvidia-cuda-nvrtc{}`, and if it is in an unusual place set "
       "HONE_CUDA_PATH to it",
       other->path().string(), found.first, found.second, capability, needed.first, needed.second,
       needed.first == 12 ? "-cu12" : "");
}

}  // namespace hone
