#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace hone {

enum class DType { f16, bf16, f32, f64, u8, u16, u32, u64, i8, i16, i32, i64 };

/// Also the types' names in kernel source.
constexpr std::array kDTypeNames = {"f16", "bf16", "f32", "f64", "u8",  "u16",
                                    "u32", "u64",  "i8",  "i16", "i32", "i64"};

constexpr std::string_view to_string(DType type) {
  return kDTypeNames[static_cast<std::size_t>(type)];
}

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t index = 0; index < kDTypeNames.size(); ++index) {
    if (name == kDTypeNames[index]) return static_cast<DType>(index);
  }
  return std::nullopt;
}

constexpr int size_of(DType type) {
  constexpr std::array kSizes = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(type)];
}

constexpr bool is_floating(DType type) { return type <= DType::f64; }
constexpr bool is_signed_integer(DType type) { return type >= DType::i8; }

}  // namespace hone
