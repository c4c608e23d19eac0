// A float as the sum of a high and a low part, each narrow enough for the tensor cores.
#pragma once

#include "common/tile/packed.cuh"

namespace hone {

/// Rounds two floats into a word, and leaves in them what the rounding lost. A second call thus
/// gives the low part. Two parts of f16 keep 22 bits, of values that are within f16's range.
template <class Half>
__device__ __forceinline__ u32 take_part(float& first, float& second) {
  const u32 word = pack<Half>(first, second);
  const float2 taken = unpack<Half>(word);
  first -= taken.x;
  second -= taken.y;
  return word;
}

/// All the parts at once, the high one first.
template <class Half, int kParts>
__device__ __forceinline__ void split_pair(u32 (&parts)[kParts], float2 pair) {
#pragma unroll
  for (int part = 0; part < kParts; ++part) parts[part] = take_part<Half>(pair.x, pair.y);
}

/// For values of any size: the leading bits that High holds exactly. It is bf16, or float for TF32.
template <class High>
__device__ __forceinline__ float high_part(float whole) {
  static_assert(!kSame<High, f16>, "its exponent is too narrow");
  return __uint_as_float(__float_as_uint(whole) & (kSame<High, float> ? kTf32Bits : 0xFFFF0000));
}

/// What high_part() leaves of whole(0), whole(1) and so on. With kNotNegative, an infinity leaves
/// zero and not NaN.
template <class High, int kCount, bool kNotNegative, class Whole>
__device__ __forceinline__ Packed<bf16, kCount> low_parts(Whole whole) {
  auto lows = Packed<bf16, kCount>::of([&](int i) { return whole(i) - high_part<High>(whole(i)); });
  if constexpr (kNotNegative) {
#pragma unroll
    for (u32& word : lows.words) word = rectify_without_nan(word);
  }
  return lows;
}

}  // namespace hone
