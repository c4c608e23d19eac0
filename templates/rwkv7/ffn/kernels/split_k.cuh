// Several blocks each sum a part of the depth for one tile of the output. This adds their sums, in
// a fixed order. Within a cluster each block gets a share of the tile from all the others and
// writes the output. A lone block writes it too. Otherwise the sums go to `partial`, [splits, rows,
// channels], for rwkv7_sum_splits.
//
// Constants: as in activations.cuh, and CLUSTER, which is 1 or the number of splits.
#pragma once

#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

/// Where a pair of neighbouring sums lies in a tile.
struct Place {
  int row;
  int column;
};

template <int kRows, int kColumns>
class SplitSum {
 public:
  static constexpr int kSharedBytes = inbox_bytes(kRows, kColumns, CLUSTER);

  const int split;
  const int first_column;
  const int first_row;

  /// Blocks go split by split, then across, then down.
  __device__ __forceinline__ SplitSum(Output* out, float* partial, int rows, int channels,
                                      int splits)
      : split(static_cast<int>(blockIdx.x % splits)),
        first_column(static_cast<int>(blockIdx.x / splits % across(channels)) * kColumns),
        first_row(static_cast<int>(blockIdx.x / splits / across(channels)) * kRows),
        out_(out),
        partial_(splits == 1 ? nullptr : partial),
        rows_(rows),
        channels_(channels) {}

  /// The whole block calls this before put(), when it no longer uses its first kSharedBytes.
  __device__ __forceinline__ static void open() {
    if constexpr (CLUSTER > 1) {
      if (thread_id() == 0) inbox_is_full().init(1);
      sync_cluster();
    }
  }

  /// Every pair of the tile must be put once. `place_of` maps their numbers to their places.
  template <class PlaceOf>
  __device__ __forceinline__ void put(int pair, float2 sums, PlaceOf place_of) const {
    if constexpr (CLUSTER > 1) {
      send_to_block(pair / kOwnPairs, inbox()[split * kOwnPairs + pair % kOwnPairs], sums,
                    inbox_is_full());
    } else if (const i64 at = offset(place_of(pair)); at >= 0) {
      if (partial_ == nullptr) {
        write(at, sums);
      } else {
        *reinterpret_cast<float2*>(partial_ + i64{split} * rows_ * channels_ + at) = sums;
      }
    }
  }

  template <class PlaceOf>
  __device__ __forceinline__ void finish(PlaceOf place_of) const {
    if constexpr (CLUSTER > 1) {
      if (thread_id() == 0) inbox_is_full().arrive_expecting(4 * kRows * kColumns);
      inbox_is_full().wait(0);
      for (int own = thread_id(); own < kOwnPairs; own += static_cast<int>(blockDim.x)) {
        float2 total{0, 0};
#pragma unroll
        for (int from = 0; from < CLUSTER; ++from) {
          total = {total.x + inbox()[from * kOwnPairs + own].x,
                   total.y + inbox()[from * kOwnPairs + own].y};
        }
        if (const i64 at = offset(place_of(split * kOwnPairs + own)); at >= 0) {
          write(at, total);
        }
      }
    }
  }

 private:
  static constexpr int kOwnPairs = kRows * kColumns / 2 / CLUSTER;

  __device__ __forceinline__ static int across(int channels) { return pieces(channels, kColumns); }

  /// Negative for what lies outside the output.
  __device__ __forceinline__ i64 offset(Place place) const {
    const int row = first_row + place.row;
    const int column = first_column + place.column;
    return row < rows_ && column < channels_ ? i64{row} * channels_ + column : -1;
  }

  __device__ __forceinline__ void write(i64 at, float2 sums) const {
    Packed<Output, 2>::of([&](int i) { return i == 0 ? sums.x : sums.y; }).store(out_ + at);
  }

  __device__ __forceinline__ static Mbarrier& inbox_is_full() {
    return *reinterpret_cast<Mbarrier*>(dynamic_shared());
  }
  __device__ __forceinline__ static float2* inbox() {
    return reinterpret_cast<float2*>(dynamic_shared() + 16);
  }

  Output* out_;
  float* partial_;
  int rows_;
  int channels_;
};

}  // namespace hone::rwkv7_op
