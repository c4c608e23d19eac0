// Moves tiles between shared memory and the channel-major planes that cuBLAS works on.
//
// In global memory the planes are [stack, channel, pair], where a stack is one sample of a, b or
// t. In shared memory a tile is [channel, 64 pairs], swizzled.
#pragma once

#include "common/swizzle.cuh"
#include "trimul/kernels/tiles.cuh"

namespace hone::trimul_op {

/// The kernel parameter that names the planes: a tensor map with TMA, else their address.
template <Pipeline kPipeline>
struct Planes {
  TensorMap map;
};
template <>
struct Planes<Pipeline::cp_async> {
  u8* data;
};

/// The row that a lane passes to move the fragment of its warp's 16 pairs and 16 channels.
__device__ __forceinline__ int fragment_row(int warp_in_group, int step) {
  const int lane = lane_id();
  return swizzled(lane / 16 * 8 + lane % 8, 2 * warp_in_group + lane / 8 % 2) +
         step * kStepDepth * kSlabRowBytes;
}

/// A place in the planes.
struct PlaneBox {
  int stack;
  int first_channel;
  int offset;
};

/// A group visits each 16 bytes of a box of kChannels: visit(offset in tile, offset in planes).
template <int kChannels, class Visit>
__device__ __forceinline__ void for_each_unit(PlaneBox box, int plane_size, Visit visit) {
  const int unit = thread_id() % kUnitsPerRow;
  const int first_row = thread_id() % kWarpgroupThreads / kUnitsPerRow;
#pragma unroll
  for (int rows_done = 0; rows_done < kChannels; rows_done += kWarpgroupThreads / kUnitsPerRow) {
    const int row = first_row + rows_done;
    if (box.first_channel + row >= HIDDEN) break;
    const i64 plane = i64{box.stack} * HIDDEN + box.first_channel + row;
    visit(swizzled(row, unit), (plane * plane_size + box.offset) * 2 + unit * kUnitBytes);
  }
}

__device__ __forceinline__ bool leads_group() { return thread_id() % kWarpgroupThreads == 0; }

/// A group's way out to the planes, through two staging tiles used in turn.
template <Pipeline kPipeline, int kChannels, int kGroups>
class PlaneWriter {
 public:
  __device__ __forceinline__ PlaneWriter(const Planes<kPipeline>& planes, u8* staging,
                                         const TileWalk<kGroups>& walk)
      : planes_(planes), staging_(staging), walk_(walk) {}

  /// Stages channels 16 `step` onward of this warp's pairs.
  __device__ __forceinline__ void stage(int step, const Fragment& values) {
    store_matrices_transposed(staging_ + turn_ + fragment_row(walk_.warp_in_group(), step), values);
  }

  /// Writes out what the group has staged. One barrier serves twice: after it this tile is whole,
  /// and the other one has been read.
  __device__ __forceinline__ void flush(PlaneBox box) {
    const u8* tile = staging_ + turn_;
    turn_ ^= kChannels * kSlabRowBytes;
    if constexpr (kPipeline >= Pipeline::tma) {
      fence_shared_for_async();
      finish();
      walk_.sync_warpgroup();
      if (leads_group()) tensor_store(planes_.map, box.offset, box.first_channel, box.stack, tile);
    } else {
      walk_.sync_warpgroup();
      for_each_unit<kChannels>(box, walk_.plane_size(), [&](int staged, i64 global) {
        *reinterpret_cast<uint4*>(planes_.data + global) =
            *reinterpret_cast<const uint4*>(tile + staged);
      });
    }
  }

  /// Shared memory must outlive the stores that read it.
  __device__ __forceinline__ void finish() {
    if constexpr (kPipeline >= Pipeline::tma) {
      if (leads_group()) wait_for_store_reads<0>();
    }
  }

 private:
  const Planes<kPipeline>& planes_;
  u8* staging_;
  const TileWalk<kGroups>& walk_;
  int turn_ = 0;
};

/// A group's way in from 16-bit planes: all channels of one tile at a time.
template <Pipeline kPipeline, class Plane, int kGroups>
class PlaneReader {
 public:
  using Source = Planes<kPipeline>;

  /// A warp's pairs of a tile. Channels past HIDDEN are garbage.
  struct Values {
    Fragment fragments[kForm.hidden_steps()];

    /// A lane has two channels of each eight.
    __device__ __forceinline__ float2 operator()(int octet, int half) const {
      return unpack<Plane>(fragments[octet / 2].words[octet % 2 * 2 + half]);
    }
  };

  __device__ __forceinline__ PlaneReader(const Source& planes, u8* tile, Mbarrier& landed,
                                         const TileWalk<kGroups>& walk)
      : planes_(planes), tile_(tile), landed_(landed), walk_(walk) {
    if (leads_group()) landed_.init(kPipeline >= Pipeline::tma ? 1 : kWarpgroupThreads);
  }

  /// Starts the load for a pass, as soon as the whole group has read the tile before it.
  __device__ __forceinline__ void request(int pass) {
    const Tile tile = walk_.tile(pass);
    if constexpr (kPipeline >= Pipeline::tma) fence_shared_for_async();
    walk_.sync_warpgroup();
    if constexpr (kPipeline >= Pipeline::tma) {
      if (!leads_group()) return;
      landed_.arrive_expecting(HIDDEN * kSlabRowBytes);
      tensor_load(tile_, planes_.map, tile.offset, 0, tile.sample, landed_);
    } else {
      for_each_unit<HIDDEN>(
          {tile.sample, 0, tile.offset}, walk_.plane_size(),
          [&](int staged, i64 global) { copy_async(tile_ + staged, planes_.data + global); });
      arrive_after_copies(landed_);
    }
  }

  __device__ __forceinline__ Values read(int pass) {
    landed_.wait(pass);
    Values values;
#pragma unroll
    for (int step = 0; step < kForm.hidden_steps(); ++step) {
      values.fragments[step] =
          load_matrices_transposed(tile_ + fragment_row(walk_.warp_in_group(), step));
    }
    return values;
  }

 private:
  const Source& planes_;
  u8* tile_;
  Mbarrier& landed_;
  const TileWalk<kGroups>& walk_;
};

/// Planes of fp32 need no staging: eight lanes read a whole sector of a channel.
template <Pipeline kPipeline, int kGroups>
class PlaneReader<kPipeline, f32, kGroups> {
 public:
  using Source = Planes<Pipeline::cp_async>;

  struct Values {
    const float* first;
    i64 plane_size;

    __device__ __forceinline__ float2 operator()(int octet, int half) const {
      const float* pair = first + 8 * octet * plane_size + 8 * half;
      return {pair[0], pair[plane_size]};
    }
  };

  __device__ __forceinline__ PlaneReader(const Source& planes, u8* /*tile*/, Mbarrier& /*landed*/,
                                         const TileWalk<kGroups>& walk)
      : planes_(reinterpret_cast<const float*>(planes.data)), walk_(walk) {}

  __device__ __forceinline__ void request(int /*pass*/) {}

  __device__ __forceinline__ Values read(int pass) {
    const Tile tile = walk_.tile(pass);
    const i64 plane = i64{tile.sample} * HIDDEN + lane_id() % 4 * 2;
    const int pair = tile.offset + walk_.warp_in_group() * kWarpRows + lane_id() / 4;
    return {planes_ + plane * walk_.plane_size() + pair, walk_.plane_size()};
  }

 private:
  const float* planes_;
  const TileWalk<kGroups>& walk_;
};

}  // namespace hone::trimul_op
