// How the front and the back share out tiles, and which pairs a thread then holds.
#pragma once

#include "common/warp.cuh"
#include "trimul/layout.hpp"

namespace hone::trimul_op {

/// A lane reads or writes 4 neighbouring floats at once, but holds positions 2q, 2q + 1, 2q + 8
/// and 2q + 9 of each 16. The weights are permuted to match: this is the column at a position.
__device__ __forceinline__ int column_at(int position) {
  return position / 16 * 16 + position % 8 / 2 * 4 + position / 8 % 2 * 2 + position % 2;
}

/// The whole warp calls this.
__device__ __forceinline__ float largest_mask(const Ranges* ranges) {
  float largest = 0;
#pragma unroll
  for (int part = 0; part < kMaskParts; part += 32) {
    largest = fmaxf(largest, ranges->mask[part + lane_id()]);
  }
  return max_over_lanes(largest);
}

/// One warp's view of a tile. Its 16 pairs are (i, first_j) onward.
struct Tile {
  int n;
  int number;
  int sample;
  int offset;  ///< Of the tile in a plane.
  int i;
  int first_j;
  bool exists;  ///< If not, the rest describes the last tile.

  /// A thread has two pairs: `half` is 0 or 1.
  __device__ __forceinline__ int j(int half) const { return first_j + lane_id() / 4 + 8 * half; }
  __device__ __forceinline__ bool is_real(int half) const { return i < n && j(half) < n; }

  /// The index of (i, column) in x, mask and y. Padding maps to the nearest real pair, so that
  /// loads need no guard. A NaN there reaches only results that the real pair spoils anyway.
  __device__ __forceinline__ i64 index(int column) const {
    return (i64{sample} * n + min(i, n - 1)) * n + min(column, n - 1);
  }
};

/// In each pass the blocks take neighbouring runs of tiles, one tile for each group. All groups of
/// a block make the same number of passes, because they share its ring.
template <int kGroups>
class TileWalk {
 public:
  __device__ __forceinline__ TileWalk(int batch, int n)
      : n_(n),
        side_(padded_side(n)),
        tiles_(batch * (side_ * side_ / kGroupRows)),
        warp_(warp_id()) {}

  __device__ __forceinline__ int group() const { return warp_ / 4; }
  __device__ __forceinline__ int warp_in_group() const { return warp_ % 4; }
  __device__ __forceinline__ int plane_size() const { return side_ * side_; }
  __device__ __forceinline__ int passes() const { return pieces(tiles_ - first(), stride()); }

  __device__ __forceinline__ Tile tile(int pass) const {
    const int wanted = first() + pass * stride() + group();
    const u32 number = min(wanted, tiles_ - 1);
    const u32 per_sample = plane_size() / kGroupRows;
    const u32 offset = number % per_sample * kGroupRows;
    const u32 pair = offset + warp_in_group() * kWarpRows;
    return {.n = n_,
            .number = static_cast<int>(number),
            .sample = static_cast<int>(number / per_sample),
            .offset = static_cast<int>(offset),
            .i = static_cast<int>(pair / side_),
            .first_j = static_cast<int>(pair % side_),
            .exists = wanted < tiles_};
  }

  /// Where this warp's part of the output gate starts, in fragments. It goes from the front to the
  /// back just as the threads hold it: one fragment for each step and lane.
  __device__ __forceinline__ i64 gate_index(const Tile& tile, int steps) const {
    return (i64{tile.number} * 4 + warp_in_group()) * steps * 32;
  }

  __device__ __forceinline__ void sync_group() const { sync_some(1 + group(), kGroupThreads); }

 private:
  __device__ __forceinline__ int first() const { return static_cast<int>(blockIdx.x) * kGroups; }
  __device__ __forceinline__ int stride() const { return static_cast<int>(gridDim.x) * kGroups; }

  int n_;
  int side_;
  int tiles_;
  int warp_;
};

}  // namespace hone::trimul_op
