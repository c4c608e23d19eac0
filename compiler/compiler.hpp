#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/binary.hpp"
#include "core/device_info.hpp"
#include "core/source.hpp"
#include "system/deadline.hpp"

namespace hone {

/// Turns kernels into binaries for one target. Any number of threads may compile at once.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Such as "NVRTC 13.0". Nothing if the compiler is not installed.
  virtual std::optional<std::string> version() const = 0;
  /// Names a kernel's binary. It covers all that decides the binary except the compiler's version,
  /// and no path.
  virtual std::string key(const Kernel& kernel) const = 0;
  /// Throws ErrorKind::compile with the log, ErrorKind::timeout or ErrorKind::unavailable.
  virtual Binary compile(const Kernel& kernel, const Deadline& deadline) const = 0;
};

std::unique_ptr<Compiler> make_compiler(const DeviceInfo& device);

}  // namespace hone
