#include "compiler/nvrtc_api.hpp"

#include "core/fail.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

std::optional<NvrtcApi> load_nvrtc() {
  const std::optional<SharedLibrary> library = open_cuda_library("nvrtc");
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

  NvrtcApi::Result (*version)(int*, int*) = nullptr;
  library->load(version, "nvrtcVersion");
  version(&api.major, &api.minor);
  api.path = library->path();
  if (std::pair(api.major, api.minor) < std::pair(12, 4)) {
    fail(ErrorKind::unavailable, "{} is NVRTC {}.{}, which is too old. {}", api.path.string(),
         api.major, api.minor, cuda_library_remedy("cuda-nvrtc"));
  }
  return api;
}

}  // namespace

const NvrtcApi* NvrtcApi::find() {
  static const std::optional<NvrtcApi> kApi = load_nvrtc();
  return kApi ? &*kApi : nullptr;
}

const NvrtcApi& NvrtcApi::get() {
  const NvrtcApi* api = find();
  if (api == nullptr) {
    fail(ErrorKind::unavailable, "NVRTC, which compiles the kernels, was not found. {}",
         cuda_library_remedy("cuda-nvrtc"));
  }
  return *api;
}

}  // namespace hone
