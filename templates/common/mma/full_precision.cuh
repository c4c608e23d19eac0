// A warp's tensor-core products that keep the range and about the precision of fp32 or fp64.
#pragma once

#include "common/primitives.cuh"

#ifdef HONE_HOST
#include "common/host/mma_f64.cuh"
#else
#include "common/ptx/mma_f64.cuh"
#endif

namespace hone {

/// A lane's elements of an operand, placed as for mma_tf32(): 4 of a left one, 2 of a right one.
template <class Real, int kCount>
struct FullOperand {
  Real elements[kCount];

  __device__ __forceinline__ void set(int i, Real value) { elements[i] = value; }
};

/// A float is the sum of two TF32 numbers. Rounding the high one gives the errors random signs.
template <int kCount>
struct FullOperand<float, kCount> {
  float high[kCount];
  float low[kCount];

  __device__ __forceinline__ void set(int i, float value) {
    constexpr u32 kHalfUnit = (~kTf32Bits + 1) / 2;
    high[i] = __uint_as_float((__float_as_uint(value) + kHalfUnit) & kTf32Bits);
    low[i] = value - high[i];
  }
};

/// acc[16,8] += a[16,8] b[8,8], as 3xTF32. Tensor cores round such sums toward zero, so add `acc`
/// to a total of your own every few steps.
__device__ __forceinline__ void full_product(float (&acc)[4], const FullOperand<float, 4>& a,
                                             const FullOperand<float, 2>& b) {
  const auto term = [&](const float(&left)[4], const float(&right)[2]) {
    const Fragment words{{__float_as_uint(left[0]), __float_as_uint(left[1]),
                          __float_as_uint(left[2]), __float_as_uint(left[3])}};
    mma_tf32(acc, words, right[0], right[1]);
  };
  term(a.low, b.high);
  term(a.high, b.low);
  term(a.high, b.high);
}

__device__ __forceinline__ void full_product(double (&acc)[4], const FullOperand<double, 4>& a,
                                             const FullOperand<double, 2>& b) {
  mma_f64(acc, a.elements, b.elements[0], b.elements[1]);
}

}  // namespace hone
