// Split-K: several blocks each take a part of K for one tile of the output, and this adds their
// accumulators in a fixed order.
//
// Within a cluster each block gets a share of the tile from all the others, and writes the output.
// A lone block writes it too. Otherwise each writes its tile of `partial`, [splits, rows, columns],
// for another kernel to add.
#pragma once

#include "common/thread.cuh"
#include "common/tile/packed.cuh"

namespace hone {

/// Where a pair of neighbouring elements lies in a tile.
struct Coordinate {
  int row;
  int column;
};

/// kCluster is 1 or the number of splits.
template <class Output, int kRows, int kColumns, int kCluster>
class SplitK {
 public:
  static constexpr int kSharedBytes = inbox_bytes(kRows, kColumns, kCluster);

  const int split;
  const int first_column;
  const int first_row;

  /// Blocks go split by split, then across, then down.
  __device__ __forceinline__ SplitK(Output* out, float* partial, int rows, int columns, int splits)
      : split(static_cast<int>(blockIdx.x % splits)),
        first_column(static_cast<int>(blockIdx.x / splits % across(columns)) * kColumns),
        first_row(static_cast<int>(blockIdx.x / splits / across(columns)) * kRows),
        out_(out),
        partial_(splits == 1 ? nullptr : partial),
        rows_(rows),
        columns_(columns) {}

  /// The whole block calls this before put(), when it no longer uses its first kSharedBytes.
  __device__ __forceinline__ static void open() {
    if constexpr (kCluster > 1) {
      if (thread_id() == 0) inbox_is_full().init(1);
      sync_cluster();
    }
  }

  /// Every pair of the tile must be put once. `locate` maps their numbers to their coordinates.
  template <class Locate>
  __device__ __forceinline__ void put(int pair, float2 values, Locate locate) const {
    if constexpr (kCluster > 1) {
      send_to_block(pair / kOwnPairs, inbox()[split * kOwnPairs + pair % kOwnPairs], values,
                    inbox_is_full());
    } else if (const i64 at = offset(locate(pair)); at >= 0) {
      if (partial_ == nullptr) {
        write(at, values);
      } else {
        *reinterpret_cast<float2*>(partial_ + i64{split} * rows_ * columns_ + at) = values;
      }
    }
  }

  template <class Locate>
  __device__ __forceinline__ void finish(Locate locate) const {
    if constexpr (kCluster > 1) {
      if (thread_id() == 0) inbox_is_full().arrive_expecting(4 * kRows * kColumns);
      inbox_is_full().wait(0);
      for (int own = thread_id(); own < kOwnPairs; own += static_cast<int>(blockDim.x)) {
        float2 total{0, 0};
#pragma unroll
        for (int from = 0; from < kCluster; ++from) {
          total = {total.x + inbox()[from * kOwnPairs + own].x,
                   total.y + inbox()[from * kOwnPairs + own].y};
        }
        if (const i64 at = offset(locate(split * kOwnPairs + own)); at >= 0) {
          write(at, total);
        }
      }
    }
  }

 private:
  static constexpr int kOwnPairs = kRows * kColumns / 2 / kCluster;

  __device__ __forceinline__ static int across(int columns) { return pieces(columns, kColumns); }

  /// Negative for what lies outside the output.
  __device__ __forceinline__ i64 offset(Coordinate in_tile) const {
    const int row = first_row + in_tile.row;
    const int column = first_column + in_tile.column;
    return row < rows_ && column < columns_ ? i64{row} * columns_ + column : -1;
  }

  __device__ __forceinline__ void write(i64 at, float2 values) const {
    Packed<Output, 2>::of([&](int i) { return i == 0 ? values.x : values.y; }).store(out_ + at);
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
  int columns_;
};

}  // namespace hone
