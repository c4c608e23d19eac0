// One warp's product of some bands of 8 rows of activations by 64 columns of `value`, a span of 32
// places at a time. It reads a row of `value` only if that meets a non-zero.
//
// Lane 4g + q has the places from 8q of a span, in row g of each band and in the columns from 8g.
// The order of a sum is free, so that is all the layout that mma needs, and both operands go
// straight to registers.
#pragma once

#include "common/tf32.cuh"
#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

/// A square has twice the bits that the tensor cores take, and can leave fp16's range. Its high
/// part is exact in TF32, or in bf16 if `value` is. The rest is small, so bf16 will do for it.
struct SplitSquare {
  float high;
  float low;

  __device__ __forceinline__ static SplitSquare of(float input) {
    const float square = relu_square(input);
    const float high = __uint_as_float(__float_as_uint(square) & (kIsF16 ? kTf32Bits : 0xFFFF0000));
    // An infinite square would leave a NaN.
    return {high, fmaxf(square - high, 0)};
  }
};

template <int kBands>
class UnionProduct {
 public:
  struct Inputs {
    Packed<Input, 8> bands[kBands];
  };

  /// The whole warp calls this. `corner` is the lane's first place and column of `value`.
  __device__ __forceinline__ void add(const Inputs& inputs, const Half* corner, u32 row_bytes) {
    const u32 live = live_places(inputs);
    Eight values[8] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u8* row = reinterpret_cast<const u8*>(corner) + u64{row_bytes * i};
      if ((live & bit_of(i)) != 0) values[i] = load_once(reinterpret_cast<const Eight*>(row));
    }
#pragma unroll
    for (int first = 0; first < 8; first += 4) {
      if constexpr (RELU != 0) {
        multiply_squares(values, first, inputs);
      } else {
        multiply<Half>(values, first, [&](int band) {
          const u32* words = inputs.bands[band].words + first / 2;
          return Packed<Half, 4>{{words[0], words[1]}};
        });
      }
    }
  }

  /// The whole warp calls this, last. It calls put(row, pair, sums) for the lane's pairs of
  /// columns.
  template <class Put>
  __device__ __forceinline__ void finish(Put put) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float* four = sums_[band][i % 4] + i / 4;
        put(kBand * band + lane_id() % 4 * 2 + i / 4, lane_id() / 4 * 4 + i % 4,
            float2{four[0], four[2]});
      }
    }
  }

 private:
  using Eight = Packed<Half, 8>;

  static constexpr u32 kSigns = 0x80008000;

  __device__ __forceinline__ static constexpr u32 bit_of(int place) {
    return (place % 2 == 0 ? 0x8000U : 0x80000000U) >> place / 2;
  }

  /// Of the lane's places, in any row. A NaN need not count, since it turns zeros into NaN too.
  __device__ __forceinline__ static u32 live_places(const Inputs& inputs) {
    u32 live = 0;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      u32 in_any_band = 0;
#pragma unroll
      for (const auto& band : inputs.bands) {
        const u32 halves = upper_halves(band, pair);
        // Any magnitude carries into its sign's bit.
        const u32 not_zero = (halves & ~kSigns) + ~kSigns;
        in_any_band |= RELU != 0 ? not_zero & ~halves : not_zero;
      }
      live |= (in_any_band & kSigns) >> pair;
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

  /// A pair of columns at the four places from `first`, as the left operand of a 16-bit product.
  template <class T>
  __device__ __forceinline__ static Fragment columns_as(const Eight (&values)[8], int first,
                                                        int pair) {
    Fragment left;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const Eight* places = values + first + word / 2 * 2;
      const int column = 2 * pair + word % 2;
      left.words[word] = kSame<T, Half> ? __byte_perm(places[0].words[pair], places[1].words[pair],
                                                      word % 2 == 0 ? 0x5410 : 0x7632)
                                        : pack<T>(places[0](column), places[1](column));
    }
    return left;
  }

  /// `activations(band)` are those at the four places from `first`.
  template <class T, class Activations>
  __device__ __forceinline__ void multiply(const Eight (&values)[8], int first,
                                           Activations activations) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const Fragment left = columns_as<T>(values, first, pair);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const Packed<T, 4> right = activations(band);
        mma<T>(sums_[band][pair], left, right.words[0], right.words[1]);
      }
    }
  }

  /// `activation(band, place)` must be exact in TF32.
  template <class Activation>
  __device__ __forceinline__ void multiply_in_tf32(const Eight (&values)[8], int first,
                                                   Activation activation) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int place = first + i / 4 * 2;
      const int pair = i % 4;
      Fragment left;
#pragma unroll
      for (int word = 0; word < 4; ++word)
        left.words[word] = __float_as_uint(values[place + word / 2](2 * pair + word % 2));
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        mma_tf32(sums_[band][pair], left, activation(band, place), activation(band, place + 1));
    }
  }

  /// One part after the other: side by side they would spill.
  __device__ __forceinline__ void multiply_squares(const Eight (&values)[8], int first,
                                                   const Inputs& inputs) {
    const auto high = [&](int band, int at) {
      return SplitSquare::of(inputs.bands[band](at)).high;
    };
    const auto low = [&](int band, int at) { return SplitSquare::of(inputs.bands[band](at)).low; };
    const auto multiply_in_bf16 = [&](auto part) {
      multiply<bf16>(values, first, [&](int band) {
        return Packed<bf16, 4>::of([&](int i) { return part(band, first + i); });
      });
    };
    if constexpr (kIsF16) {
      multiply_in_tf32(values, first, high);
    } else {
      multiply_in_bf16(high);
    }
    multiply_in_bf16(low);
  }

  /// The product is transposed: for each band and each pair of the lane's 8 columns, those two
  /// columns of rows 2q and 2q + 1.
  float sums_[kBands][4][4] = {};
};

}  // namespace hone::rwkv7_op
