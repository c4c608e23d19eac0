// The sigmoid, and the output gate on its way to the back. Both keep their relative accuracy
// however nearly a gate is shut, since the weights that meet it may make up for that.
#pragma once

#include "trimul/kernels/chunk_product.cuh"
#include "trimul/kernels/form.cuh"

namespace hone::trimul_op {

/// A gate's weights carry this factor.
constexpr float kGateFactor = -1.44269504F;

/// factor / (1 + power), within 1.2e-4 of itself but never between 0 and 2^-61. The
/// special-function unit is busy enough with the powers, so this takes a guess from the bits and
/// one step of Newton's. The factor's size goes into the divisor and its sign into the guess, which
/// saves a multiplication each time.
class RoughShare {
 public:
  RoughShare() = default;

  __device__ __forceinline__ explicit RoughShare(float factor) {
    const u32 bits = __float_as_uint(factor);
    // For a zero, an infinity or a NaN, the divisor is always 1 and the guess is the factor itself.
    const bool is_ordinary = factor != 0 && isfinite(factor);
    scale_ = is_ordinary ? fminf(kScale * fast_reciprocal(fabsf(factor)), 1) : 1;
    guess_ = is_ordinary ? kGuess | (bits & 0x80000000) : bits + __float_as_uint(1.0F);
  }

  __device__ __forceinline__ float operator()(float power) const {
    const float divisor = __saturatef(fmaf(power, scale_, scale_));
    const float guess = __uint_as_float(guess_ - __float_as_uint(divisor));
    return guess * fmaf(-divisor, fabsf(guess), kLow + kHigh);
  }

 private:
  // With this constant a number times its guess is from kLow to kHigh, the narrowest such range.
  static constexpr u32 kGuess = 0x7EB504F3 - (30 << 23);
  static constexpr float kLow = 0.70710678F * 0x1p-30F;
  static constexpr float kHigh = 0.72855339F * 0x1p-30F;
  // The step leaves this factor, which the divisor takes too. Saturating it then costs nothing.
  static constexpr float kScale = (kLow * kHigh + (kLow + kHigh) * (kLow + kHigh) / 4) / 2;

  float scale_ = kScale;
  u32 guess_ = kGuess;
};

/// A factor times the sigmoid of a sum that carries kGateFactor. A NaN in the sum may be lost, so
/// the callers pass it on another way.
class Sigmoid {
 public:
  Sigmoid() = default;
  __device__ __forceinline__ explicit Sigmoid(float factor) : factor_(factor), rough_(factor) {}

  __device__ __forceinline__ float operator()(float sum) const {
    const float power = fast_exp2(sum);
    return PARTS == 1 ? rough_(power) : factor_ * fast_reciprocal(1 + power);
  }

 private:
  float factor_ = 1;
  RoughShare rough_;
};

/// Gates take the place of fp16 parts in HeldRows. With two parts there is room for floats. With
/// one, a gate keeps 10 bits of its fraction and the 6 of its exponent that vary from 2^-63 to 1.
template <int kSteps, int kParts>
__device__ __forceinline__ void hold_gates(HeldRows<kSteps, kParts>& rows, int step, int word,
                                           float2 gates) {
  const u32 first = __float_as_uint(gates.x);
  const u32 second = __float_as_uint(gates.y);
  if constexpr (kParts == 1) {
    rows.fragments[0][step].words[word] =
        __byte_perm(8 * first + 0x8000, 8 * second + 0x8000, 0x7632);
  } else {
    rows.fragments[0][step].words[word] = first;
    rows.fragments[kParts - 1][step].words[word] = second;
  }
}

template <int kSteps, int kParts>
__device__ __forceinline__ float2 held_gates(const HeldRows<kSteps, kParts>& rows, int step,
                                             int word) {
  const u32 first = rows.fragments[0][step].words[word];
  if constexpr (kParts == 1) {
    const auto widened = [](u32 bits) { return __uint_as_float((bits & 0x1FFFE000) | 0x20000000); };
    return {widened(first << 13), widened(first >> 3)};
  }
  return {__uint_as_float(first), __uint_as_float(rows.fragments[kParts - 1][step].words[word])};
}

}  // namespace hone::trimul_op
