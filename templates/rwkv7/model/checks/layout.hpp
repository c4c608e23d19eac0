// What the model's check and its kernels must agree on. Both include this file.
#pragma once

namespace hone::rwkv7_reference {

/// Of |actual - exact| / (1 + |exact|), over an array.
struct Errors {
  double squares;
  float worst;
};

/// As multiples of a plain 16-bit pass's errors. Sound passes have much the same RMS error, but
/// their worst errors come from rare tokens, and differ several times over.
constexpr double kAllowedWorst = 8;
constexpr double kAllowedRms = 3;

}  // namespace hone::rwkv7_reference
