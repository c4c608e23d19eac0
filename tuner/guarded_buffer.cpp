#include "tuner/guarded_buffer.hpp"

#include <algorithm>
#include <vector>

namespace hone {
namespace {

// The guards are poison too, so that a read past the end spoils the result.
constexpr unsigned char kPoisonByte = 0xFF;

}  // namespace

GuardedBuffer::GuardedBuffer(Device& device, i64 bytes)
    : device_(&device), bytes_(bytes), memory_(device.allocate(bytes + 2 * kGuardBytes)) {}

char* GuardedBuffer::guard(int side) const {
  return static_cast<char*>(memory_.get()) + side * (kGuardBytes + bytes_);
}

void GuardedBuffer::poison() const {
  device_->fill(memory_.get(), kPoisonByte, bytes_ + 2 * kGuardBytes);
}

void GuardedBuffer::zero_guards() const {
  for (const int side : {0, 1}) device_->fill(guard(side), 0, kGuardBytes);
}

void GuardedBuffer::renew_guards() const {
  for (const int side : {0, 1}) device_->fill(guard(side), kPoisonByte, kGuardBytes);
}

bool GuardedBuffer::guards_are_intact() const {
  std::vector<unsigned char> seen(2 * kGuardBytes);
  for (const int side : {0, 1})
    device_->download(&seen[side * kGuardBytes], guard(side), kGuardBytes);
  return std::all_of(seen.begin(), seen.end(),
                     [](unsigned char byte) { return byte == kPoisonByte; });
}

}  // namespace hone
