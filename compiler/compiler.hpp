#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/binary.hpp"
#include "hone/op/device_info.hpp"
#include "hone/op/source.hpp"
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

/// A failed static_assert, or an #error that says "failed", whose text runs from "hone: " to
/// " (end)" is a mistake in the op's description, and not a bad config. This throws it as the
/// caller's, if the log has one.
void reject_failed_demand(std::string_view log);

/// For a message: " with A=1,B=2", or nothing if the kernel has no constants.
std::string with_constants(const Config& constants);

/// Likewise, if one of the symbols that the kernel reads is among its `unfilled` variables.
void reject_unfilled(const Kernel& kernel, const std::vector<std::string>& symbols);

std::unique_ptr<Compiler> make_compiler(const DeviceInfo& device);

}  // namespace hone
