// A layer norm by a block that takes one row, with 8 channels for each thread.
//
// Constants: TYPE; CHANNELS.
#pragma once

#include "rwkv7/model/kernels/exponents.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = norm_threads(CHANNELS);

using Halves = Packed<TYPE, 8>;

/// Threads past the end of the row repeat its last channels, and count for nothing.
__device__ __forceinline__ int own_channel() { return min(8 * thread_id(), CHANNELS - 8); }
__device__ __forceinline__ bool has_channels() {
  return CHANNELS == 8 * kThreads || 8 * thread_id() < CHANNELS;
}

template <class T>
__device__ __forceinline__ Packed<T, 8> load_own(const T* array, i64 row) {
  return Packed<T, 8>::load(array + row * CHANNELS + own_channel());
}

template <class T, class Value>
__device__ __forceinline__ void store_own(T* array, i64 row, Value value) {
  if (has_channels()) Packed<T, 8>::of(value).store(array + row * CHANNELS + own_channel());
}

/// The block's mean of term(row, i) over the channels, for kRows rows at once.
template <int kRows, class Term>
__device__ __forceinline__ void mean_over_block(float (&means)[kRows], float (&shared)[kRows][32],
                                                Term term) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += term(row, i);
    sum = sum_over_lanes(has_channels() ? sum : 0);
    if (lane_id() == 0) shared[row][thread_id() / 32] = sum;
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    means[row] = sum_over_lanes(lane_id() < kThreads / 32 ? shared[row][lane_id()] : 0) / CHANNELS;
}

class LayerNorm {
 public:
  /// The bias follows the weight.
  __device__ __forceinline__ explicit LayerNorm(const TYPE* weight)
      : weight_(load_own(weight, 0)), bias_(load_own(weight, 1)) {}

  /// The whole block calls this.
  template <int kRows>
  __device__ __forceinline__ void apply(float (&rows)[kRows][8]) const {
    __shared__ float shared[2][kRows][32];
    float means[kRows];
    float variances[kRows];
    mean_over_block(means, shared[0], [&](int row, int i) { return rows[row][i]; });
    mean_over_block(variances, shared[1], [&](int row, int i) {
      return (rows[row][i] - means[row]) * (rows[row][i] - means[row]);
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float scale = rsqrtf(variances[row] + 1e-5F);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        rows[row][i] = fmaf((rows[row][i] - means[row]) * scale, weight_(i), bias_(i));
    }
  }

 private:
  Halves weight_;
  Halves bias_;
};

/// A row of x and of delta, before the first layer. Unless it is valid, x is NaN.
__device__ __forceinline__ void start_row(float* x, float* delta, int row, i64 token, bool is_valid,
                                          const TYPE* norm_weight, const TYPE* embeddings) {
  const Halves embedding = load_own(embeddings, is_valid ? token : 0);
  float values[1][8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[0][i] = is_valid ? embedding(i) : __uint_as_float(0x7FFFFFFFU);
  LayerNorm(norm_weight).apply(values);
  store_own(x, row, [&](int i) { return values[0][i]; });
  store_own(delta, row, [](int) { return 0.0F; });
}

}  // namespace hone::rwkv7_op
