#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hone/op/integers.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// Any more blocks need an opt-in, and may not fit.
constexpr int kLargestCluster = 8;

/// What plans and the compiler need to know of a device.
struct DeviceInfo {
  std::string name;
  bool is_host = false;
  int capability = 0;  ///< 90 for compute capability 9.0. The host device imitates that one.
  int sm_count = 0;
  int shared_bytes_per_block = 0;
  i64 l2_bytes = 0;
  i64 memory_bytes = 0;
  /// Whether a call is sure to get all those SMs, as a cooperative launch needs. If not, an op's
  /// default config must do without one.
  bool is_whole = true;

  /// Bulk and tensor copies, and programmatic dependent launch (PDL).
  bool has_tma() const { return capability >= 90; }
  bool has_wgmma() const { return capability == 90; }
  bool has_clusters() const { return capability >= 90; }

  /// As a green context has it.
  DeviceInfo in_part() const {
    DeviceInfo part = *this;
    part.is_whole = false;
    return part;
  }

  /// What the compiler builds for: "sm_80", "sm_90a" or "host".
  std::string target() const;
  /// Devices with the same key share their tuned results.
  std::string key() const;

  /// As much of a device as its key tells. Nothing if this release does not know its kind.
  static std::optional<DeviceInfo> from_key(std::string_view key);

  /// A typical device of a target, for compiling where there is none.
  static DeviceInfo typical(std::string_view target);
};

}  // namespace hone
#pragma GCC visibility pop
