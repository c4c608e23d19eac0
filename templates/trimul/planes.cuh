// Moves tiles between shared memory and the channel-major planes that cuBLAS works on.
//
// In global memory the planes are [stack, channel, pair], where a stack is one sample of a, b or
// t. In shared memory a tile is [channel, 64 pairs], swizzled.
#pragma once

#include "common/swizzle.cuh"
#include "trimul/tiles.cuh"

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
template <int kHidden, int kChannels, class Visit>
__device__ __forceinline__ void for_each_unit(PlaneBox box, int plane_size, Visit visit) {
  const int unit = thread_id() % kUnitsPerRow;
  const int first_row = thread_id() % kGroupThreads / kUnitsPerRow;
#pragma unroll
  for (int rows_done = 0; rows_done < kChannels; rows_done += kGroupThreads / kUnitsPerRow) {
    const int row = first_row + rows_done;
    if (box.first_channel + row >= kHidden) break;
    const i64 plane = i64{box.stack} * kHidden + box.first_channel + row;
    visit(swizzled(row, unit), (plane * plane_size + box.offset) * 2 + unit * kUnitBytes);
  }
}

__device__ __forceinline__ bool leads_group() { return thread_id() % kGroupThreads == 0; }

/// A group's way out to the planes, through two staging tiles used in turn.
template <Pipeline kPipeline, int kHidden, int kChannels, int kGroups>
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
      walk_.sync_group();
      if (leads_group()) tensor_store(planes_.map, box.offset, box.first_channel, box.stack, tile);
    } else {
      walk_.sync_group();
      for_each_unit<kHidden, kChannels>(box, walk_.plane_size(), [&](int staged, i64 global) {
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

/// A group's way in from the planes: all channels of one tile at a time.
template <Pipeline kPipeline, int kHidden, int kGroups>
class PlaneReader {
 public:
  __device__ __forceinline__ PlaneReader(const Planes<kPipeline>& planes, u8* tile,
                                         Mbarrier& landed, const TileWalk<kGroups>& walk)
      : planes_(planes), tile_(tile), landed_(landed), walk_(walk) {
    if (leads_group()) landed_.init(kPipeline >= Pipeline::tma ? 1 : kGroupThreads);
  }

  /// Starts the load for a pass, as soon as the whole group has read the tile before it.
  __device__ __forceinline__ void request(int pass) {
    const Tile tile = walk_.tile(pass);
    if constexpr (kPipeline >= Pipeline::tma) fence_shared_for_async();
    walk_.sync_group();
    if constexpr (kPipeline >= Pipeline::tma) {
      if (!leads_group()) return;
      landed_.arrive_expecting(kHidden * kSlabRowBytes);
      tensor_load(tile_, planes_.map, tile.offset, 0, tile.sample, landed_);
    } else {
      for_each_unit<kHidden, kHidden>(
          {tile.sample, 0, tile.offset}, walk_.plane_size(),
          [&](int staged, i64 global) { copy_async(tile_ + staged, planes_.data + global); });
      arrive_after_copies(landed_);
    }
  }

  /// Waits for a pass's tile and reads this warp's pairs. Channels past kHidden are garbage.
  template <int kSteps>
  __device__ __forceinline__ void read(int pass, Fragment (&fragments)[kSteps]) {
    landed_.wait(pass);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      fragments[step] = load_matrices_transposed(tile_ + fragment_row(walk_.warp_in_group(), step));
    }
  }

 private:
  const Planes<kPipeline>& planes_;
  u8* tile_;
  Mbarrier& landed_;
  const TileWalk<kGroups>& walk_;
};

}  // namespace hone::trimul_op
