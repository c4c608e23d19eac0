#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace hone {

/// One operand of a call: a device pointer, or a scalar of the type that the op declares.
class Argument {
 public:
  Argument() = default;
  Argument(std::nullptr_t) {}
  Argument(const void* pointer) { std::memcpy(&bits_, &pointer, sizeof pointer); }

  template <class T>
  static Argument scalar(T value) {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof bits_);
    Argument argument;
    std::memcpy(&argument.bits_, &value, sizeof value);
    return argument;
  }

  std::uint64_t bits() const { return bits_; }

 private:
  std::uint64_t bits_ = 0;
};

struct NamedArgument {
  std::string_view name;
  Argument value;
};

}  // namespace hone
