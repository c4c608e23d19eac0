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
    if constexpr (kNeedsTf32) {
      multiply_in_tf32(values, inputs);
    } else {
      Eight activations[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) activations[band] = rounded(inputs.bands[band]);
      multiply(values, activations);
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

  /// Only squares can leave fp16's range, and bf16 has fp32's normal range.
  static constexpr bool kNeedsTf32 = RELU != 0 && kSame<Half, f16>;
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

  template <class T>
  __device__ __forceinline__ static Eight rounded(const Packed<T, 8>& inputs) {
    if constexpr (RELU == 0) {
      return inputs;
    } else {
      return Eight::of([&](int i) { return activation(inputs(i)); });
    }
  }

  __device__ __forceinline__ void multiply_in_tf32(const Eight (&values)[8], const Inputs& inputs) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int place = i / 4 * 2;
      const int pair = i % 4;
      Fragment left;
#pragma unroll
      for (int word = 0; word < 4; ++word)
        left.words[word] = __float_as_uint(values[place + word / 2](2 * pair + word % 2));
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        mma_tf32(sums_[band][pair], left, to_tf32(activation(inputs.bands[band](place))),
                 to_tf32(activation(inputs.bands[band](place + 1))));
    }
  }

  __device__ __forceinline__ void multiply(const Eight (&values)[8],
                                           const Eight (&activations)[kBands]) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int step = i / 4;
      const int pair = i % 4;
      Fragment left;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const Eight* places = values + 4 * step + word / 2 * 2;
        left.words[word] = __byte_perm(places[0].words[pair], places[1].words[pair],
                                       word % 2 == 0 ? 0x5410 : 0x7632);
      }
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        mma<Half>(sums_[band][pair], left, activations[band].words[2 * step],
                  activations[band].words[2 * step + 1]);
    }
  }

  /// The product is transposed: for each band and each pair of the lane's 8 columns, those two
  /// columns of rows 2q and 2q + 1.
  float sums_[kBands][4][4] = {};
};

}  // namespace hone::rwkv7_op
