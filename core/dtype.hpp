#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace hone {

enum class DType { f16, bf16, f32, f64, u8, i32, i64 };

constexpr int size_of(DType type) {
  constexpr std::array kSizes = {2, 2, 4, 8, 1, 4, 8};
  return kSizes[static_cast<std::size_t>(type)];
}

/// Also the type's name in kernel source.
constexpr std::string_view to_string(DType type) {
  constexpr std::array kNames = {"f16", "bf16", "f32", "f64", "u8", "i32", "i64"};
  return kNames[static_cast<std::size_t>(type)];
}

}  // namespace hone
