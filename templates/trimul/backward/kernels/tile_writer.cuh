// How the backward pass's consumers store planes and rows.
//
// Constants: as in pair_stream.cuh.
#pragma once

#include "trimul/kernels/pair_stream.cuh"

namespace hone::trimul_op {

/// Each warp stores a quarter of each staged tile.
class TileWriter {
 public:
  __device__ __forceinline__ TileWriter(Slot (&staging)[STAGING], int consumer, int warp)
      : staging_(staging), consumer_(consumer), warp_(warp) {}

  /// Writes 64 channels of planes. The 16 of step s go to the planes from channel_of(s) on.
  template <class ChannelOf>
  __device__ __forceinline__ void planes(const TensorMap& map, int tile, const Fragment* steps,
                                         ChannelOf channel_of) {
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step)
      staging_[next_].store_transposed(step, warp_, steps[step]);
    flush(map, tile * kWarpgroupRows, channel_of(warp_), 0);
  }

  __device__ __forceinline__ void planes(const TensorMap& map, int tile, const Fragment* steps,
                                         int first_channel) {
    planes(map, tile, steps, [=](int step) { return first_channel + step * kStepK; });
  }

  /// Writes value(octet, i) to 64 channels of rows.
  template <class Value>
  __device__ __forceinline__ void rows(const TensorMap& map, PairRun run, int first_channel,
                                       Value value) {
#pragma unroll
    for (int first = 0; first < kPanelOctets; first += kSlotColumns / 8) {
      stage_rows(staging_[next_], warp_, first, value);
      flush(map, first_channel + 8 * first, run.j, run.line);
    }
  }

  /// Call this last, since shared memory must outlive the stores that read it.
  __device__ __forceinline__ void finish() const {
    if (lane_id() == 0) wait_for_store_reads<0>();
  }

 private:
  /// One barrier serves twice: after it this tile is whole, and the next one has been read.
  __device__ __forceinline__ void flush(const TensorMap& map, int x, int y, int z) {
    fence_shared_for_async();
    if (lane_id() == 0) wait_for_store_reads<STAGING - 2>();
    sync_warpgroup(consumer_);
    if (lane_id() == 0) tensor_store(map, x, y, z, &staging_[next_].rows<kWarpRows>(warp_));
    next_ = next_ + 1 == STAGING ? 0 : next_ + 1;
  }

  Slot* staging_;
  int consumer_;
  int warp_;
  int next_ = 0;
};

}  // namespace hone::trimul_op
