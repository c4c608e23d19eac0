// A square or a float has twice the bits that the tensor cores take, and can leave fp16's range. So
// it goes in two parts. The high one is exact in TF32, or in bf16 if the weights are bf16. The low
// one is small enough for bf16 to do.
#pragma once

#include "common/primitives.cuh"
#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

constexpr bool kHasTwoParts = RELU != 0 || !kIsHalf<Input>;

__device__ __forceinline__ float high_part(float whole) {
  return __uint_as_float(__float_as_uint(whole) & (kIsF16 ? kTf32Bits : 0xFFFF0000));
}

/// Of whole(0), whole(1) and so on.
template <int kCount, class Whole>
__device__ __forceinline__ Packed<bf16, kCount> low_parts(Whole whole) {
  auto lows = Packed<bf16, kCount>::of([&](int i) { return whole(i) - high_part(whole(i)); });
  // An infinite square leaves a NaN.
  if constexpr (RELU != 0) {
#pragma unroll
    for (u32& word : lows.words) word = rectify_without_nan(word);
  }
  return lows;
}

}  // namespace hone::rwkv7_op
