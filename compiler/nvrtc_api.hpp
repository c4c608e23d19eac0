#pragma once

#include <nvrtc.h>

#include <filesystem>

namespace hone {

/// NVRTC, loaded on first use.
struct NvrtcApi {
  decltype(&nvrtcCreateProgram) create_program;
  decltype(&nvrtcDestroyProgram) destroy_program;
  decltype(&nvrtcCompileProgram) compile_program;
  decltype(&nvrtcGetProgramLogSize) get_log_size;
  decltype(&nvrtcGetProgramLog) get_log;
  decltype(&nvrtcGetCUBINSize) get_cubin_size;
  decltype(&nvrtcGetCUBIN) get_cubin;
  decltype(&nvrtcGetPTXSize) get_ptx_size;
  decltype(&nvrtcGetPTX) get_ptx;
  decltype(&nvrtcGetErrorString) get_error_string;
  /// Null before CUDA 12.8, where a compile cannot be cancelled.
  nvrtcResult (*set_flow_callback)(nvrtcProgram, int (*)(void*, void*), void*);

  int major;
  int minor;
  std::filesystem::path path;

  /// Null if it is not installed.
  static const NvrtcApi* find();
  /// Throws, with the remedy, if it is not installed.
  static const NvrtcApi& get();
};

}  // namespace hone
