// One warp's product of some bands of 8 rows of activations by 64 columns of `value`, a span at a
// time.
#pragma once

#include "rwkv7/ffn/kernels/union_span.cuh"

namespace hone::rwkv7_op {

template <int kBands>
class UnionProduct {
 public:
  using Span = UnionSpan<kBands>;

  /// The whole warp calls this.
  __device__ __forceinline__ void add(const Span& span) {
#pragma unroll
    for (int first = 0; first < 8; first += 4) {
      if constexpr (RELU != 0) {
        // One part after the other: side by side they would spill.
        add_high_parts(span, first);
        add_low_parts(span, first);
      } else {
        multiply<Half>(span, first, [&](int band) {
          const u32* words = span.inputs(band).words + first / 2;
          return Packed<Half, 4>{{words[0], words[1]}};
        });
      }
    }
  }

  /// The whole warp calls this, last. It calls put(row, pair, values) for the lane's pairs of
  /// columns.
  template <class Put>
  __device__ __forceinline__ void finish(Put put) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float* four = acc_[band][i % 4] + i / 4;
        put(kBand * band + lane_id() % 4 * 2 + i / 4, lane_id() / 4 * 4 + i % 4,
            float2{four[0], four[2]});
      }
    }
  }

 private:
  /// The span's inputs are already rectified.
  __device__ __forceinline__ static float square(const Span& span, int band, int k_index) {
    const float input = span.inputs(band)(k_index);
    return input * input;
  }

  /// `activations(band)` are those at the four k indices from `first`.
  template <class T, class Activations>
  __device__ __forceinline__ void multiply(const Span& span, int first, Activations activations) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const Fragment left = span.template columns_as<T>(first, pair);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const Packed<T, 4> right = activations(band);
        mma<T>(acc_[band][pair], left, right.words[0], right.words[1]);
      }
    }
  }

  __device__ __forceinline__ void add_high_parts(const Span& span, int first) {
    if constexpr (kIsF16) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int k_index = first + i / 4 * 2;
        const int pair = i % 4;
        const Fragment left = span.columns_as_tf32(k_index, pair);
#pragma unroll
        for (int band = 0; band < kBands; ++band)
          mma_tf32(acc_[band][pair], left, high_part<High>(square(span, band, k_index)),
                   high_part<High>(square(span, band, k_index + 1)));
      }
    } else {
      multiply<bf16>(span, first, [&](int band) {
        return Packed<bf16, 4>::of(
            [&](int i) { return high_part<High>(square(span, band, first + i)); });
      });
    }
  }

  __device__ __forceinline__ void add_low_parts(const Span& span, int first) {
    multiply<bf16>(span, first, [&](int band) {
      return low_parts<High, 4, RELU != 0>([&](int i) { return square(span, band, first + i); });
    });
  }

  /// The product is transposed: for each band and each pair of the lane's 8 columns, those two
  /// columns of rows 2q and 2q + 1.
  float acc_[kBands][4][4] = {};
};

}  // namespace hone::rwkv7_op
