#pragma once

#include <array>
#include <cstdint>

#include "core/overloaded.hpp"
#include "device/device.hpp"
#include "device/launch_rules.hpp"

namespace hone {

/// A launch's arguments for one call, as the array of pointers that both devices take. It lives on
/// the stack, and only the part in use is ever written.
class KernelArguments {
 public:
  /// encode(map, base address, 128 bytes to fill) makes a tensor map in the device's own form.
  template <class EncodeMap>
  KernelArguments(const Launch& launch, const Invocation& invocation, EncodeMap encode) {
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      pointers_[i] = &words_[i];
      std::visit(Overloaded{[&](const Ref& ref) { words_[i] = invocation.address(ref); },
                            [&](const Literal& literal) { words_[i] = literal.value.bits(); },
                            [&](const ScalarOperand& scalar) {
                              words_[i] = invocation.operands[scalar.operand].bits();
                            },
                            [&](const TensorMap& map) {
                              pointers_[i] = maps_[i].data();
                              encode(map, invocation.pointer(map.base), pointers_[i]);
                            }},
                 launch.arguments[i]);
    }
  }
  KernelArguments(const KernelArguments&) = delete;
  KernelArguments& operator=(const KernelArguments&) = delete;

  void** data() { return pointers_.data(); }

 private:
  alignas(kTensorMapBytes) std::array<std::array<char, kTensorMapBytes>, kMaxKernelArguments> maps_;
  std::array<std::uint64_t, kMaxKernelArguments> words_;
  std::array<void*, kMaxKernelArguments> pointers_;
};

}  // namespace hone
