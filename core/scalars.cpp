#include "core/scalars.hpp"

#include <bit>
#include <cmath>

#include "core/half_floats.hpp"
#include "hone/op/integers.hpp"

namespace hone {

std::optional<std::uint64_t> bits_as(DType type, long double value) {
  const auto single = static_cast<float>(value);
  if (type == DType::f16) return narrow_f16(single);
  if (type == DType::bf16) return narrow_bf16(single);
  if (type == DType::f32) return std::bit_cast<std::uint32_t>(single);
  if (type == DType::f64) return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  const long double range = std::ldexp(1.0L, 8 * size_of(type));
  const long double least = is_signed_integer(type) ? -range / 2 : 0;
  if (value != std::floor(value) || value < least || value >= least + range) return std::nullopt;
  return static_cast<std::uint64_t>(value < 0 ? value + range : value);
}

Value value_of(DType type, Argument scalar) {
  const int unused = 64 - 8 * size_of(type);
  const std::uint64_t bits = scalar.bits() << unused >> unused;
  if (type == DType::f16) return widen_f16(bits);
  if (type == DType::bf16) return widen_bf16(bits);
  if (type == DType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == DType::f64) return std::bit_cast<double>(bits);
  if (is_signed_integer(type)) return static_cast<i64>(bits << unused) >> unused;
  return bits >> 63 == 0 ? Value(static_cast<i64>(bits)) : Value(static_cast<double>(bits));
}

long double number_of(const Value& value) {
  const auto* whole = std::get_if<i64>(&value);
  return whole != nullptr ? static_cast<long double>(*whole) : std::get<double>(value);
}

}  // namespace hone
