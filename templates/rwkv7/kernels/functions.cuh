// The operators' scalar functions. NaN goes through all of them.
#pragma once

#include "common/tile/packed.cuh"
#include "common/tile/reduce.cuh"
#include "rwkv7/kernels/layout.hpp"

namespace hone::rwkv7_op {

__device__ __forceinline__ float relu_square(float x) { return x < 0 ? 0 : x * x; }

template <Precision kPrecision = Precision::fine>
__device__ __forceinline__ float sigmoid(float x) {
  constexpr float kLog2E = 1.44269504F;
  if constexpr (kPrecision == Precision::rough) return fmaf(0.5F, fast_tanh(0.5F * x), 0.5F);
  return fast_reciprocal(1 + fast_exp2(-kLog2E * x));
}

template <Precision kPrecision = Precision::fine>
__device__ __forceinline__ float hyperbolic_tangent(float x) {
  if constexpr (kPrecision == Precision::rough) return fast_tanh(x);
  // Near zero the difference cancels, and two terms of the series are enough.
  return fabsf(x) < 0x1p-4F ? x * fmaf(x * x, -1.0F / 3, 1) : fmaf(2, sigmoid(2 * x), -1);
}

template <Precision kPrecision = Precision::fine>
__device__ __forceinline__ float apply(Function function, float x) {
  switch (function) {
    case Function::relu_square: return relu_square(x);
    case Function::tanh: return hyperbolic_tangent<kPrecision>(x);
    case Function::sigmoid: return sigmoid<kPrecision>(x);
    default: return x;
  }
}

/// The head's total of term(i) over a row, of which a thread has kVector. They are all in one warp.
template <int kVector, class Term>
__device__ __forceinline__ float sum_over_head(Term term) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kVector; ++i) sum += term(i);
  return sum_over_lanes<kHead / kVector>(sum);
}

/// Of a head's sum of squares, with a length of at least 1e-12.
__device__ __forceinline__ float inverse_length(float squares) {
  return fast_rsqrt(squares < 1e-24F ? 1e-24F : squares);
}

/// Of a head's sum of squared deviations.
__device__ __forceinline__ float inverse_spread(float squares) {
  return fast_rsqrt(squares / kHead + 64e-5F);
}

}  // namespace hone::rwkv7_op
