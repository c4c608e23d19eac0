// A layer's exponents, which keep its activations within fp16's range. See layout.hpp.
#pragma once

#include "rwkv7/kernels/functions.cuh"
#include "rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7_op {

__device__ __forceinline__ int exponent_of(const int* exponents, Exponent which) {
  return exponents[static_cast<int>(which)];
}

/// What follows the first product of a low-rank branch. It needs its input at its true size.
class BranchActivation {
 public:
  /// Starts to read the exponents, one for each lane. Nothing waits for them until settle().
  __device__ __forceinline__ BranchActivation(Function function, const int* exponents)
      : function_(function), own_(exponents[lane_id() % static_cast<int>(Exponent::count)]) {}

  /// The whole warp calls this, before any use.
  __device__ __forceinline__ void settle() {
    if (function_ == Function::identity) return;
    const auto of = [&](Exponent which) {
      return __shfl_sync(kAllLanes, own_, static_cast<int>(which));
    };
    before_ = power_of_two(of(function_ == Function::tanh ? Exponent::w : Exponent::g));
    if (function_ == Function::sigmoid) after_ = power_of_two(-of(Exponent::gate));
  }

  __device__ __forceinline__ float operator()(float x) const {
    return apply(function_, x * before_) * after_;
  }

  /// To all of an accumulator, with one test of the function. That must not be the identity.
  template <int kOctets>
  __device__ __forceinline__ void apply_to(float (&acc)[kOctets][4]) const {
    const auto to_all = [&](Function function) {
#pragma unroll
      for (int i = 0; i < 4 * kOctets; ++i)
        acc[i / 4][i % 4] = apply(function, acc[i / 4][i % 4] * before_) * after_;
    };
    function_ == Function::tanh ? to_all(Function::tanh) : to_all(Function::sigmoid);
  }

 private:
  Function function_;
  int own_;
  float before_ = 1;
  float after_ = 1;
};

}  // namespace hone::rwkv7_op
