// A warp's 16 rows of a matrix in registers: as the left operand of products, or as their result.
// mma and wgmma lay both out alike, so one product's accumulator can feed the next.
#pragma once

#include "common/thread.cuh"
#include "common/tile/split_precision.cuh"

namespace hone {

/// The two elements of an accumulator that belong in a word of the fragment for a step.
template <int kOctets>
__device__ __forceinline__ float2 pair_of(const float (&acc)[kOctets][4], int step, int word) {
  const float* pair = acc[2 * step + word / 2] + word % 2 * 2;
  return {pair[0], pair[1]};
}

/// 16 rows by 16 kSteps columns, as the sum of kParts parts of the type Half.
template <class Half, int kSteps, int kParts = 1>
struct RegisterTile {
  Fragment fragments[kParts][kSteps];

  /// An accumulator's columns from 16 `first_step` on, times `scale`.
  template <int kOctets>
  __device__ __forceinline__ static RegisterTile of(const float (&acc)[kOctets][4],
                                                    int first_step = 0, float scale = 1) {
    RegisterTile tile;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const float2 pair = pair_of(acc, first_step + i / 4, i % 4);
      tile.put(i / 4, i % 4, {scale * pair.x, scale * pair.y});
    }
    return tile;
  }

  __device__ __forceinline__ void put(int step, int word, float2 pair) {
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      fragments[part][step].words[word] = take_part<Half>(pair.x, pair.y);
  }
};

/// A value for each column of an accumulator, such as a bias. A lane holds those of its columns.
template <class T, int kColumns>
struct ColumnValues {
  Packed<T, 2> pairs[kColumns / 8];

  /// Columns from `count` on, which is even, get zeros.
  __device__ __forceinline__ ColumnValues(const T* values, int count) {
#pragma unroll
    for (int octet = 0; octet < kColumns / 8; ++octet) {
      const int column = 8 * octet + lane_id() % 4 * 2;
      pairs[octet] = column < count ? Packed<T, 2>::load(values + column) : Packed<T, 2>{};
    }
  }

  /// For acc[octet][i].
  __device__ __forceinline__ float operator()(int octet, int i) const {
    return pairs[octet](i % 2);
  }
};

}  // namespace hone
