// A value for each channel of the token, over a block's threads, and its product with weights.
#pragma once

#include "common/tile/reduce.cuh"
#include "rwkv7/model/kernels/one_token/mailbox.cuh"
#include "rwkv7/model/kernels/one_token/weight_stream.cuh"

namespace hone::rwkv7_op {

/// Thread t has the quads t, t + kTokenThreads and so on.
constexpr int kOwnQuads = pieces(CHANNELS, 4 * kTokenThreads);

__device__ __forceinline__ int first_channel(int quad) {
  return 4 * (thread_id() + quad * kTokenThreads);
}
__device__ __forceinline__ bool is_inside(int quad) {
  return 4 * (quad + 1) * kTokenThreads <= CHANNELS || first_channel(quad) < CHANNELS;
}

/// The producer's warp takes no part.
__device__ __forceinline__ void sync_consumers() { named_barrier_sync(1, kTokenThreads); }

/// What lies past the last channel is loaded as zeros, and is not stored.
template <class T>
struct TokenRow {
  static constexpr int kCount = 4 * kOwnQuads;

  Packed<T, 4> quads[kOwnQuads];

  template <class Value>
  __device__ __forceinline__ static TokenRow of(Value value) {
    TokenRow row;
#pragma unroll
    for (int quad = 0; quad < kOwnQuads; ++quad)
      row.quads[quad] = Packed<T, 4>::of([&](int i) { return value(4 * quad + i); });
    return row;
  }

  __device__ __forceinline__ static TokenRow load(const T* source) {
    TokenRow row = {};
#pragma unroll
    for (int quad = 0; quad < kOwnQuads; ++quad) {
      if (is_inside(quad)) row.quads[quad] = Packed<T, 4>::load(source + first_channel(quad));
    }
    return row;
  }

  __device__ __forceinline__ void store(T* destination) const {
#pragma unroll
    for (int quad = 0; quad < kOwnQuads; ++quad) {
      if (is_inside(quad)) quads[quad].store(destination + first_channel(quad));
    }
  }

  __device__ __forceinline__ float operator()(int i) const { return quads[i / 4](i % 4); }
};

using Floats = TokenRow<float>;
using Halves = TokenRow<TYPE>;

__device__ __forceinline__ Floats receive_row(const Mailbox& mailbox, int at) {
  Floats row;
  mailbox.receive(row.quads,
                  [&](int quad) { return is_inside(quad) ? at + first_channel(quad) : -1; });
  return row;
}

struct TokenNorm {
  struct Shared {
    float of_warps[2][kTokenWarps];
  };

  /// The bias follows the weight.
  __device__ __forceinline__ explicit TokenNorm(const TYPE* vectors)
      : weight_(Halves::load(vectors)), bias_(Halves::load(vectors + CHANNELS)) {}

  __device__ __forceinline__ Floats apply(const Floats& x, Shared& shared) const {
    const float mean = mean_of(shared.of_warps[0], x);
    const float variance =
        mean_of(shared.of_warps[1], [&](int i) { return (x(i) - mean) * (x(i) - mean); });
    const float scale = rsqrtf(variance + 1e-5F);
    return Floats::of([&](int i) { return fmaf((x(i) - mean) * scale, weight_(i), bias_(i)); });
  }

 private:
  template <class Term>
  __device__ __forceinline__ static float mean_of(float (&of_warps)[kTokenWarps], Term term) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < Floats::kCount; ++i) sum += is_inside(i / 4) ? term(i) : 0;
    sum = sum_over_lanes(sum);
    if (lane_id() == 0) of_warps[thread_id() / 32] = sum;
    sync_consumers();
    float total = 0;
#pragma unroll
    for (const float of_warp : of_warps) total += of_warp;
    return total / CHANNELS;
  }

  Halves weight_;
  Halves bias_;
};

/// A product's input in shared memory. Even and odd quads lie apart, so that the lanes which read
/// 8 channels each meet no bank twice.
template <int kLength>
struct SharedInput {
  Quad halves[2][kLength / 8];

  __device__ __forceinline__ Quad& quad(int first) { return halves[first / 4 % 2][first / 8]; }

  /// Adds the products of the 8 inputs from 8 `octet` on with each row's weights for them.
  template <int kRows>
  __device__ __forceinline__ void multiply(float (&sums)[kRows][2], int octet,
                                           const TYPE* weights) const {
    const Quad inputs[] = {halves[0][octet], halves[1][octet]};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const auto eight = Packed<TYPE, 8>::load(weights + row * kLength);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        sums[row][i % 2] = fmaf(eight(i), inputs[i / 4](i % 4), sums[row][i % 2]);
    }
  }
};

/// The products of a row of C inputs with matrices from the stream. A warp takes whole rows.
class RowProduct {
 public:
  __device__ __forceinline__ RowProduct(SharedInput<CHANNELS>& input, WeightConsumer& stream)
      : input_(input), stream_(stream) {}

  /// The whole block calls this. Whole warps call put(row, its sum, whether the lane has one).
  template <class Put>
  __device__ __forceinline__ void operator()(const Floats& input, Share share, Put put) const {
    sync_consumers();
#pragma unroll
    for (int quad = 0; quad < kOwnQuads; ++quad) {
      if (is_inside(quad)) input_.quad(first_channel(quad)) = input.quads[quad];
    }
    sync_consumers();
    stream_.take(
        pieces(share.end - share.first, kStageRows),
        [&](const TYPE* weights) { return lane_sums(weights); },
        [&](int index, const Packed<float, kStageRows>& parts) {
          float own = 0;
#pragma unroll
          for (int i = 0; i < kStageRows; ++i) {
            const float sum = sum_over_lanes(parts(i));
            if (lane_id() == i) own = sum;
          }
          const int row = share.first + index * kStageRows + lane_id();
          const bool has_row = lane_id() < kStageRows && row < share.end;
          put(row, own, has_row);
        });
  }

 private:
  __device__ __forceinline__ Packed<float, kStageRows> lane_sums(const TYPE* weights) const {
    constexpr int kOctets = CHANNELS / 8;
    float sums[kStageRows][2] = {};
#pragma unroll
    for (int first = 0; first < kOctets; first += 32) {
      const int octet = first + lane_id();
      if (first + 32 <= kOctets || octet < kOctets)
        input_.multiply(sums, octet, weights + 8 * octet);
    }
    return Packed<float, kStageRows>::of([&](int row) { return sums[row][0] + sums[row][1]; });
  }

  SharedInput<CHANNELS>& input_;
  WeightConsumer& stream_;
};

}  // namespace hone::rwkv7_op
