#pragma once

#include <string>
#include <string_view>

#include "hone/export.hpp"

namespace hone {

/// Names a device: a GPU, or the CPU standing in for one.
struct HONE_API DeviceId {
  enum class Kind { cuda, host };
  static constexpr int kCurrent = -1;

  Kind kind = Kind::cuda;
  int index = kCurrent;

  /// By default the GPU of the calling thread's context, or the first if it has none.
  static constexpr DeviceId cuda(int index = kCurrent) { return {Kind::cuda, index}; }
  /// Runs the same kernels on the CPU. It is for checking them, and is not fast.
  static constexpr DeviceId host() { return {Kind::host, 0}; }
  /// "cuda", "cuda:N" or "host".
  static DeviceId parse(std::string_view text);

  bool operator==(const DeviceId&) const = default;
};

HONE_API std::string to_string(DeviceId device);

/// A CUstream or cudaStream_t. Null is the legacy default stream. The host device ignores it.
using Stream = void*;

}  // namespace hone
