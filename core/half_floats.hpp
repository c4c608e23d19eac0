// fp16 and bf16 as the GPU rounds them, for the CPU. The host device's kernels include this too.
#pragma once

#include <cstdint>

// Inlined even into code that the sanitizers must not touch.
#define HONE_ALWAYS_INLINE __attribute__((always_inline)) inline

namespace hone {

namespace half_detail {

constexpr std::uint16_t kNan = 0x7FFF;
constexpr std::uint32_t kInfinity = 0x7F800000;
constexpr std::uint32_t kExponentGap = (127U - 15U) << 23;

HONE_ALWAYS_INLINE std::uint32_t bits_of(float value) {
  return __builtin_bit_cast(std::uint32_t, value);
}
HONE_ALWAYS_INLINE float from_bits(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }

/// Drops `count` low bits, rounding to nearest even.
HONE_ALWAYS_INLINE std::uint32_t round_off(std::uint32_t value, int count) {
  return (value + (1U << (count - 1)) - 1 + (value >> count & 1)) >> count;
}

}  // namespace half_detail

HONE_ALWAYS_INLINE std::uint16_t narrow_bf16(float value) {
  using namespace half_detail;
  return __builtin_isnan(value) != 0 ? kNan : round_off(bits_of(value), 16);
}

HONE_ALWAYS_INLINE float widen_bf16(std::uint16_t bits) {
  return half_detail::from_bits(std::uint32_t{bits} << 16);
}

HONE_ALWAYS_INLINE std::uint16_t narrow_f16(float value) {
  using namespace half_detail;
  if (__builtin_isnan(value) != 0) return kNan;
  const std::uint32_t sign = bits_of(value) >> 31 << 15;
  const float size = __builtin_fabsf(value);
  if (size >= 65520) return sign | 0x7C00;
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(__builtin_rintf(size * 0x1p24F));
  return sign | round_off(bits_of(size) - kExponentGap, 13);
}

HONE_ALWAYS_INLINE float widen_f16(std::uint16_t bits) {
  using namespace half_detail;
  const std::uint32_t rest = bits & 0x7FFFU;
  float size = from_bits((rest << 13) + kExponentGap);
  if (rest < 0x400) size = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= 0x7C00) size = from_bits(rest << 13 | kInfinity);
  return from_bits(bits_of(size) | (bits & 0x8000U) << 16);
}

}  // namespace hone
