#pragma once

#include <cstddef>
#include <filesystem>
#include <utility>

namespace hone {

/// NVRTC, loaded on first use. It is declared here so that building hone does not need NVRTC.
struct NvrtcApi {
  using Program = void*;
  using Result = int;
  using GetSize = Result (*)(Program, std::size_t*);
  using GetBytes = Result (*)(Program, char*);
  static constexpr Result kSuccess = 0;

  Result (*create_program)(Program*, const char* source, const char* name, int header_count,
                           const char* const* headers, const char* const* header_names);
  Result (*destroy_program)(Program*);
  Result (*compile_program)(Program, int option_count, const char* const* options);
  Result (*add_name)(Program, const char* expression);
  Result (*get_lowered_name)(Program, const char* expression, const char** lowered);
  GetSize get_log_size, get_cubin_size, get_ptx_size;
  GetBytes get_log, get_cubin, get_ptx;
  const char* (*get_error_string)(Result);
  /// Null before CUDA 12.8, where a compile cannot be cancelled.
  Result (*set_flow_callback)(Program, int (*should_cancel)(void*, void*), void* payload);
  /// Null before CUDA 12.8 too, which has no precompiled headers.
  Result (*set_pch_heap_size)(std::size_t);

  int major;
  int minor;
  std::filesystem::path path;

  using Release = std::pair<int, int>;

  /// The oldest release that builds for a compute capability, such as 90, and that hone can use.
  static Release oldest_for(int capability);
  /// The first that can build for it. Null if none that is installed can.
  static const NvrtcApi* find(int capability);
  /// The same, but it throws, with the remedy.
  static const NvrtcApi& get(int capability);
};

}  // namespace hone
