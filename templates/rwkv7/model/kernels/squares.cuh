// The channel mix's squares, where the grouped GEMM makes them as it ends a tile of the key.
//
// No tile knows its row's largest, so all have one scale: their true size, or more if the weights
// keep them small. One that overflows is stored as -0, and its row is marked. Its pre-activation
// goes to another array, from which the next norm adds its part of the product in fp32.
//
// Constants: TYPE; CHANNELS.
#pragma once

#include "common/tile/packed.cuh"
#include "rwkv7/model/kernels/exponents.cuh"

namespace hone::rwkv7_op {

class Squares {
 public:
  /// `large` is like the squares, [rows, ffn], and `marks` has an int for each row.
  __device__ __forceinline__ Squares(const int* exponents, TYPE* large, int* marks, int ffn)
      : size_(exponents[kKeySize]),
        divided_(exponent_of(exponents, Exponent::ffn)),
        large_(large),
        marks_(marks),
        ffn_(ffn) {}

  /// The pre-activations are squared at their true size times 2 to this power.
  __device__ __forceinline__ int lift() const {
    constexpr int kLargestExponent = 8;
    return size_ == 0 ? 0 : max(kLargestExponent - kLeastKeyExponent - size_, 0);
  }

  /// Of a warp's accumulator, whose first element is at (row, column).
  template <int kOctets>
  __device__ __forceinline__ void square(float (&acc)[kOctets][4], int row, int column) const {
    const float gain = power_of_two(divided_ + lift());
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 4 * kOctets; ++i) {
      float& own = acc[i / 4][i % 4];
      own = gain * __uint_as_float(rectify<float>(__float_as_uint(own)));
      largest = fmaxf(largest, own);
    }
    const bool overflows = kSame<TYPE, f16> && largest > kLargestRoot;
    if (__builtin_expect(overflows, 0)) {
      row += lane_id() / 4;
      TYPE* const first = large_ + i64{row} * ffn_ + column + lane_id() % 4 * 2;
#pragma unroll
      for (int i = 0; i < 4 * kOctets; ++i) {
        float& own = acc[i / 4][i % 4];
        if (own > kLargestRoot) {
          first[i % 4 / 2 * 8 * ffn_ + i / 4 * 8 + i % 2] =
              from_float<TYPE>(own * power_of_two(-divided_ - lift()));
          marks_[row + i % 4 / 2 * 8] = 1;
        }
        own = own > kLargestRoot ? -0.0F : own * own;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 4 * kOctets; ++i) acc[i / 4][i % 4] *= acc[i / 4][i % 4];
    }
  }

  __device__ __forceinline__ bool is_marked(int row) const {
    return kSame<TYPE, f16> && marks_[row] != 0;
  }

  /// Adds a row's overflowed squares times their rows of `value`, which starts at the lane's 8
  /// channels, at their true size. The whole warp calls this.
  __device__ __forceinline__ void add_large(float (&sums)[8], const TYPE* squares, i64 row,
                                            const TYPE* value) const {
    constexpr u16 kNegativeZero = 0x8000;
    const float gain = power_of_two(divided_);
#pragma unroll 1
    for (int first = 0; first < ffn_; first += 32) {
      const i64 at = row * ffn_ + first + lane_id();
      const bool is_large = first + lane_id() < ffn_ && squares[at].bits == kNegativeZero;
      const float own = is_large ? relu_square(gain * to_float(large_[at])) : 0;
#pragma unroll 1
      for (u32 lanes = __ballot_sync(kAllLanes, is_large ? 1 : 0); lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(static_cast<int>(lanes)) - 1;
        const float square = __shfl_sync(kAllLanes, own, lane);
        const auto weights = Packed<TYPE, 8>::load(value + i64{first + lane} * CHANNELS);
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[i] = fmaf(square, weights(i), sums[i]);
      }
    }
  }

 private:
  /// Of fp16's largest number, rounded down.
  static constexpr float kLargestRoot = 255.9F;

  int size_;
  int divided_;
  TYPE* large_;
  int* marks_;
  int ffn_;
};

}  // namespace hone::rwkv7_op
