#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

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
                              pointers_[i] = room_of(i);
                              encode(map, invocation.pointer(map.base), pointers_[i]);
                            }},
                 launch.arguments[i]);
    }
    // From the last, since each takes its members out of the list.
    for (auto each = launch.structs.rbegin(); each != launch.structs.rend(); ++each)
      pack(*each, launch.arguments.size());
  }
  KernelArguments(const KernelArguments&) = delete;
  KernelArguments& operator=(const KernelArguments&) = delete;

  void** data() { return pointers_.data(); }

 private:
  /// A member is written as a whole word, whose spare bytes the next overwrites.
  void pack(const StructArgument& members, std::size_t count) {
    char* const bytes = room_of(members.first);
    std::memset(bytes, 0, members.offsets.size() * kTensorMapBytes);
    for (std::size_t i = 0; i < members.offsets.size(); ++i)
      std::memcpy(bytes + members.offsets[i], &words_[members.first + i], sizeof words_[0]);
    void** const first = &pointers_[members.first];
    *first = bytes;
    std::memmove(first + 1, first + members.offsets.size(),
                 (count - members.first - members.offsets.size()) * sizeof *first);
  }

  char* room_of(std::size_t argument) { return &room_[argument * kTensorMapBytes]; }

  /// For tensor maps and structs. A struct has the room of all its members.
  alignas(kTensorMapBytes) std::array<char, kMaxKernelArguments * kTensorMapBytes> room_;
  std::array<std::uint64_t, kMaxKernelArguments> words_;
  std::array<void*, kMaxKernelArguments> pointers_;
};

}  // namespace hone
