// How the front and the back share out tiles, and which pairs a thread then holds.
#pragma once

#include "trimul/kernels/form.cuh"
#include "trimul/kernels/window.cuh"

namespace hone::trimul_op {

/// One warp's view of a tile. Its 16 pairs are (i, first_j) onward.
struct Tile {
  const Window& window;
  int number;
  int sample;
  int i;
  int first_j;
  bool exists;  ///< If not, the rest describes the last tile.

  /// Where it starts among a channel's pairs.
  __device__ __forceinline__ int offset() const { return number * kWarpgroupRows; }

  /// A thread has two pairs: `half` is 0 or 1.
  __device__ __forceinline__ int j(int half) const { return first_j + lane_id() / 4 + 8 * half; }

  __device__ __forceinline__ bool is_real(int half) const {
    return i < window.rows && j(half) < window.columns;
  }

  /// The index of (i, column) in x, mask and y. Padding maps to the nearest real pair, so that
  /// loads need no guard. A NaN there reaches only results that the real pair spoils anyway.
  __device__ __forceinline__ i64 index(int column) const {
    return (i64{sample} * window.n + min(i, window.rows - 1)) * window.n +
           min(column, window.columns - 1);
  }
};

/// In each pass the blocks take neighbouring runs of tiles, one tile for each warpgroup. All
/// warpgroups of a block make the same number of passes, because they share its ring.
template <int kWarpgroups>
class TileWalk {
 public:
  __device__ __forceinline__ explicit TileWalk(const Window& window)
      : window_(window),
        tiles_(window.samples * (plane_size() / kWarpgroupRows)),
        warp_(warp_id()) {}

  __device__ __forceinline__ int warpgroup() const { return warp_ / 4; }
  __device__ __forceinline__ int warp_in_warpgroup() const { return warp_ % 4; }
  __device__ __forceinline__ int passes() const { return pieces(tiles_ - first(), stride()); }
  __device__ __forceinline__ int plane_size() const {
    return pieces(window_.rows, kWarpRows) * kWarpRows * window_.pitch;
  }
  __device__ __forceinline__ int pairs() const { return tiles_ * kWarpgroupRows; }

  __device__ __forceinline__ Tile tile(int pass) const {
    const int wanted = first() + pass * stride() + warpgroup();
    const u32 number = min(wanted, tiles_ - 1);
    const u32 per_sample = plane_size() / kWarpgroupRows;
    const u32 offset = number % per_sample * kWarpgroupRows;
    const u32 pair = offset + warp_in_warpgroup() * kWarpRows;
    return {.window = window_,
            .number = static_cast<int>(number),
            .sample = static_cast<int>(number / per_sample),
            .i = static_cast<int>(pair / window_.pitch),
            .first_j = static_cast<int>(pair % window_.pitch),
            .exists = wanted < tiles_};
  }

  /// Where this warp's part of a stored gate starts, in fragments. It goes from the front to the
  /// back just as the threads hold it: one fragment for each step and lane.
  __device__ __forceinline__ i64 gate_index(const Tile& tile) const {
    return (i64{tile.number} * 4 + warp_in_warpgroup()) * kForm.gate_steps() * 32;
  }

 private:
  __device__ __forceinline__ int first() const {
    return static_cast<int>(blockIdx.x) * kWarpgroups;
  }
  __device__ __forceinline__ int stride() const {
    return static_cast<int>(gridDim.x) * kWarpgroups;
  }

  const Window& window_;
  int tiles_;
  int warp_;
};

}  // namespace hone::trimul_op
