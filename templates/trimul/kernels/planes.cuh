// Moves tiles between shared memory and the channel-major planes that cuBLAS works on.
//
// In global memory the planes are [stack, channel, pair], where a stack is one part of a, b or t,
// and the pairs are those of all samples. In shared memory a tile is [channel, 64 pairs], swizzled.
#pragma once

#include "common/pipeline/epilogue.cuh"
#include "trimul/kernels/tile_walk.cuh"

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

/// Where a box starts in the planes.
struct PlaneBox {
  int stack;
  int first_channel;
  int offset;
};

/// A warpgroup visits each 16 bytes of a box of kChannels: visit(offset in tile, offset in planes).
template <int kChannels, class Visit>
__device__ __forceinline__ void for_each_unit(PlaneBox box, int pairs, Visit visit) {
  const int unit = thread_id() % kUnitsPerRow;
  const int first_row = thread_id() % kWarpgroupThreads / kUnitsPerRow;
#pragma unroll
  for (int rows_done = 0; rows_done < kChannels; rows_done += kWarpgroupThreads / kUnitsPerRow) {
    const int row = first_row + rows_done;
    if (box.first_channel + row >= HIDDEN) break;
    const i64 plane = i64{box.stack} * HIDDEN + box.first_channel + row;
    visit(swizzled(row, unit), (plane * pairs + box.offset) * 2 + unit * kUnitBytes);
  }
}

/// A warpgroup's way out to the planes.
template <Pipeline kPipeline, class Plane, int kChannels, int kWarpgroups>
class PlaneWriter {
 public:
  __device__ __forceinline__ PlaneWriter(const Planes<kPipeline>& planes, u8* staging,
                                         const TileWalk<kWarpgroups>& walk)
      : planes_(planes), writer_(&Staged::at(staging)), walk_(walk) {}

  /// Stages channels 16 `step` onward of this warp's pairs.
  __device__ __forceinline__ void stage(int step, const Fragment& values) {
    writer_.tile().store_transposed(step, walk_.warp_in_warpgroup(), values);
  }

  /// Writes out what the warpgroup has staged.
  __device__ __forceinline__ void flush(PlaneBox box) {
    if constexpr (kPipeline >= Pipeline::tma) {
      writer_.flush(walk_.warpgroup(), [&](const Staged& tile) {
        tensor_store(planes_.map, box.offset, box.first_channel, box.stack, &tile);
      });
    } else {
      const u8* tile = writer_.swap().bytes();
      sync_warpgroup(walk_.warpgroup());
      for_each_unit<kChannels>(box, walk_.pairs(), [&](int staged, i64 global) {
        *reinterpret_cast<uint4*>(planes_.data + global) =
            *reinterpret_cast<const uint4*>(tile + staged);
      });
    }
  }

  __device__ __forceinline__ void finish() {
    if constexpr (kPipeline >= Pipeline::tma) writer_.finish();
  }

 private:
  using Staged = SharedTile<Plane, kChannels>;

  const Planes<kPipeline>& planes_;
  StagedWriter<Staged> writer_;
  const TileWalk<kWarpgroups>& walk_;
};

/// A warpgroup's way in from 16-bit planes: all channels of one tile at a time.
template <Pipeline kPipeline, class Plane, int kWarpgroups>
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
                                         const TileWalk<kWarpgroups>& walk)
      : planes_(planes), tile_(tile), landed_(landed), walk_(walk) {
    if (leads_warpgroup()) landed_.init(kPipeline >= Pipeline::tma ? 1 : kWarpgroupThreads);
  }

  /// Starts the load for a pass, as soon as the whole warpgroup has read the tile before it.
  __device__ __forceinline__ void request(int pass) {
    const Tile tile = walk_.tile(pass);
    if constexpr (kPipeline >= Pipeline::tma) fence_shared_for_async();
    sync_warpgroup(walk_.warpgroup());
    if constexpr (kPipeline >= Pipeline::tma) {
      if (!leads_warpgroup()) return;
      landed_.arrive_expecting(HIDDEN * kSwizzleBytes);
      tensor_load(tile_, planes_.map, tile.offset(), 0, 0, landed_);
    } else {
      for_each_unit<HIDDEN>({0, 0, tile.offset()}, walk_.pairs(), [&](int staged, i64 global) {
        copy_async(tile_ + staged, planes_.data + global);
      });
      arrive_after_copies(landed_);
    }
  }

  __device__ __forceinline__ Values read(int pass) {
    landed_.wait(pass);
    Values values;
#pragma unroll
    for (int step = 0; step < kForm.hidden_steps(); ++step) {
      const int first = Staged::template lane_offset<true>(0, walk_.warp_in_warpgroup());
      values.fragments[step] =
          load_matrices_transposed(tile_ + (first + step * Staged::kBlockRowBytes));
    }
    return values;
  }

 private:
  using Staged = SharedTile<Plane, 16 * kForm.hidden_steps()>;

  const Source& planes_;
  u8* tile_;
  Mbarrier& landed_;
  const TileWalk<kWarpgroups>& walk_;
};

/// Planes of fp32 need no staging: eight lanes read a whole sector of a channel.
template <Pipeline kPipeline, int kWarpgroups>
class PlaneReader<kPipeline, f32, kWarpgroups> {
 public:
  using Source = Planes<Pipeline::cp_async>;

  struct Values {
    const float* first;
    i64 pairs;

    __device__ __forceinline__ float2 operator()(int octet, int half) const {
      const float* pair = first + 8 * octet * pairs + 8 * half;
      return {pair[0], pair[pairs]};
    }
  };

  __device__ __forceinline__ PlaneReader(const Source& planes, u8* /*tile*/, Mbarrier& /*landed*/,
                                         const TileWalk<kWarpgroups>& walk)
      : planes_(reinterpret_cast<const float*>(planes.data)), walk_(walk) {}

  __device__ __forceinline__ void request(int /*pass*/) {}

  __device__ __forceinline__ Values read(int pass) {
    const Tile tile = walk_.tile(pass);
    const i64 plane = lane_id() % 4 * 2;
    const int pair = tile.offset() + walk_.warp_in_warpgroup() * kWarpRows + lane_id() / 4;
    return {planes_ + plane * walk_.pairs() + pair, walk_.pairs()};
  }

 private:
  const float* planes_;
  const TileWalk<kWarpgroups>& walk_;
};

}  // namespace hone::trimul_op
