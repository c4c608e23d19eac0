#pragma once

#include <memory>

#include "device/device.hpp"

namespace hone {

/// Device memory with a zone of known bytes on each side.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, i64 bytes);

  void* data() const { return static_cast<char*>(memory_.get()) + kGuardBytes; }
  i64 bytes() const { return bytes_; }

  /// Fills it with bytes that every float type reads as NaN, and renews the guards.
  void poison() const;
  /// Until renew_guards(), a read just outside it gives zeros.
  void zero_guards() const;
  void renew_guards() const;
  bool guards_are_intact() const;

 private:
  static constexpr i64 kGuardBytes = 16 << 10;

  char* guard(int side) const;

  Device* device_;
  i64 bytes_;
  std::shared_ptr<void> memory_;
};

}  // namespace hone
