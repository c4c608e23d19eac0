// Both operands of a warp's product at a span of 32 k indices: some bands of 8 rows of inputs, and
// 64 columns of `value`. A row of `value` is read only if it meets a non-zero.
//
// Lane 4g + q has the k indices from 8q, in row g of each band and in the columns from 8g. The
// order of a sum is free, so that is all the layout that mma needs, and both operands go straight
// to registers.
#pragma once

#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

template <int kBands>
class UnionSpan {
 public:
  struct Inputs {
    Packed<Input, 8> bands[kBands];
  };

  /// The whole warp calls this.
  __device__ __forceinline__ void set_inputs(const Inputs& inputs) {
    inputs_ = inputs;
    if constexpr (RELU != 0) rectify_inputs();
    live_ = live_indices();
  }

  /// Those that the inputs need. `corner` is the lane's first k index and column of `value`. A k
  /// index that is not read keeps its earlier values, which are finite and meet only zeros.
  __device__ __forceinline__ void load_values(const Half* corner, u32 row_bytes) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u8* row = reinterpret_cast<const u8*>(corner) + u64{row_bytes * i};
      if ((live_ & bit_of(i)) != 0) values_[i] = load_once(reinterpret_cast<const Eight*>(row));
    }
  }

  /// With RELU they are rectified, and not yet squared.
  __device__ __forceinline__ const Packed<Input, 8>& inputs(int band) const {
    return inputs_.bands[band];
  }

  /// A pair of columns at the four k indices from `first`, as the left operand of a 16-bit product.
  template <class T>
  __device__ __forceinline__ Fragment columns_as(int first, int pair) const {
    Fragment left;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const Eight* rows = values_ + first + word / 2 * 2;
      const int column = 2 * pair + word % 2;
      left.words[word] = kSame<T, Half> ? __byte_perm(rows[0].words[pair], rows[1].words[pair],
                                                      word % 2 == 0 ? 0x5410 : 0x7632)
                                        : pack<T>(rows[0](column), rows[1](column));
    }
    return left;
  }

  /// The same at two k indices, for a TF32 product.
  __device__ __forceinline__ Fragment columns_as_tf32(int first, int pair) const {
    Fragment left;
#pragma unroll
    for (int word = 0; word < 4; ++word)
      left.words[word] = __float_as_uint(values_[first + word / 2](2 * pair + word % 2));
    return left;
  }

 private:
  using Eight = Packed<Half, 8>;

  static constexpr u32 kSigns = 0x80008000;

  __device__ __forceinline__ static constexpr u32 bit_of(int k_index) {
    return (k_index % 2 == 0 ? 0x8000U : 0x80000000U) >> k_index / 2;
  }

  __device__ __forceinline__ void rectify_inputs() {
#pragma unroll
    for (auto& band : inputs_.bands) {
#pragma unroll
      for (u32& word : band.words) word = rectify<Input>(word);
    }
  }

  /// Of the lane's k indices, in any row.
  __device__ __forceinline__ u32 live_indices() const {
    u32 live = 0;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      u32 in_any_band = 0;
#pragma unroll
      for (const auto& band : inputs_.bands) in_any_band |= upper_halves(band, pair);
      // Any magnitude carries into its sign's bit.
      live |= (((in_any_band & ~kSigns) + ~kSigns) & kSigns) >> pair;
    }
    const int shift = lane_id() % 4 * 4;
    return __reduce_or_sync(kAllLanes, live >> shift) << shift;
  }

  __device__ __forceinline__ static u32 upper_halves(const Packed<Input, 8>& inputs, int pair) {
    if constexpr (kIsHalf<Input>) {
      return inputs.words[pair];
    } else {
      return __byte_perm(inputs.words[2 * pair], inputs.words[2 * pair + 1], 0x7632);
    }
  }

  Inputs inputs_;
  u32 live_;
  Eight values_[8] = {};
};

}  // namespace hone::rwkv7_op
