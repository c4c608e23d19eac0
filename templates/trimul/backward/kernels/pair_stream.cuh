// How tiles of 64 pairs pass between global memory and a consumer's registers, 64 channels at a
// time and all by TMA. In global memory an array is either rows or planes:
//
//   rows    [samples n, n, channels] TYPE, as x is. Its map's box is one warp's 16 pairs
//   planes  [1, channels, pairs] bf16, where each sample's sides are padded to a multiple of 16. The
//           box of a map to load with has 64 channels, and that of one to store with has 16
//
// Constants: TYPE; CONSUMERS; STAGING, the tiles in which a consumer's output waits for TMA.
#pragma once

#include "common/mma/warpgroup.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/tile/copy.cuh"
#include "trimul/backward/kernels/layout.hpp"

namespace hone::trimul_op {

using Activation = TYPE;
using Block = Roles<CONSUMERS>;
using Slot = SharedTile<bf16, kWarpgroupRows>;

constexpr int kPanelOctets = kPanel / 8;
constexpr int kPanelSteps = kPanel / kStepK;
/// The columns of rows that fill a slot.
constexpr int kSlotColumns = kSwizzleBytes / sizeof(Activation);

/// Where a warp's 16 pairs are among the rows. In the padding, `j` is n.
struct PairRun {
  int sample;
  int line;
  int j;
};

struct PairGrid {
  int samples;
  int n;

  __device__ __forceinline__ u32 pitch() const { return pieces(n, kWarpRows) * kWarpRows; }
  __device__ __forceinline__ int tiles() const {
    return static_cast<int>(samples * pitch() * pitch() / kWarpgroupRows);
  }

  /// Calls visit(tile) for each of a consumer's tiles. All consumers of a block get as many, so the
  /// last may lie past the end, where TMA reads zeros and writes nothing.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(int consumer, Visit visit) const {
#pragma unroll 1
    for (u32 first = blockIdx.x * CONSUMERS; first < tiles(); first += gridDim.x * CONSUMERS)
      visit(static_cast<int>(first) + consumer);
  }

  __device__ __forceinline__ PairRun run(int tile, int warp) const {
    const u32 pair = tile * kWarpgroupRows + warp * kWarpRows;
    const auto sample = static_cast<int>(pair / pitch() / pitch());
    const auto i = static_cast<int>(pair / pitch() % pitch());
    const bool is_real = sample < samples && i < n;
    return {min(sample, samples - 1), sample * n + i, is_real ? static_cast<int>(pair % pitch()) : n};
  }

  /// A thread has two pairs: `half` is 0 or 1.
  __device__ __forceinline__ bool has(PairRun run, int half) const {
    return run.j + lane_id() / 4 + 8 * half < n;
  }
  __device__ __forceinline__ i64 index(PairRun run, int half) const {
    return i64{run.line} * n + run.j + lane_id() / 4 + 8 * half;
  }
};

/// A warp's 16 pairs by 64 channels, laid out as an accumulator is.
template <class T>
struct Panel {
  Packed<T, 2> pairs[kPanelOctets][2];

  __device__ __forceinline__ float operator()(int octet, int i) const {
    return pairs[octet][i / 2](i % 2);
  }

  __device__ __forceinline__ void put(int step, const Fragment& fragment) {
#pragma unroll
    for (int word = 0; word < 4; ++word)
      pairs[2 * step + word / 2][word % 2].words[0] = fragment.words[word];
  }
};

/// The fragment that has value(octet, i) for the accumulator's positions in a step.
template <class Value>
__device__ __forceinline__ Fragment fragment_of(int step, Value value) {
  Fragment fragment;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const int octet = 2 * step + word / 2;
    fragment.words[word] = pack<bf16>(value(octet, word % 2 * 2), value(octet, word % 2 * 2 + 1));
  }
  return fragment;
}

/// This lane's two neighbours in an octet of an array that has a float for each channel.
__device__ __forceinline__ float channel_value(const float* values, int octet, int i) {
  const float2 pair = reinterpret_cast<const float2*>(values)[4 * octet + lane_id() % 4];
  return i % 2 == 0 ? pair.x : pair.y;
}

/// Where this lane's two floats of an octet lie in a slot of fp32 rows.
__device__ __forceinline__ int float_pair_offset(int warp, int octet, int half) {
  const int lane = lane_id();
  return swizzled(kWarpRows * warp + 8 * half + lane / 4, octet % 4 * 2 + lane % 4 / 2) +
         lane % 2 * 8;
}

/// A producer's end of one consumer's slots, for one tile.
template <int kSlots>
class TileLoader {
 public:
  __device__ __forceinline__ TileLoader(Queue<Slot, kSlots>& slots, PairGrid grid, int tile)
      : slots_(slots), tile_(tile) {
#pragma unroll
    for (int warp = 0; warp < 4; ++warp) runs_[warp] = grid.run(tile, warp);
  }

  template <Eviction kEviction = Eviction::first>
  __device__ __forceinline__ void planes(const TensorMap& map, int first_channel, int channels) {
#pragma unroll 1
    for (int channel = first_channel; channel < first_channel + channels; channel += kPanel) {
      slots_.push([&](Slot& slot, Mbarrier& full) {
        tensor_load<kEviction>(&slot, map, tile_ * kWarpgroupRows, channel, 0, full);
      });
    }
  }

  __device__ __forceinline__ void rows(const TensorMap& map, int channels) {
#pragma unroll 1
    for (int channel = 0; channel < channels; channel += kSlotColumns) {
      slots_.push([&](Slot& slot, Mbarrier& full) {
#pragma unroll
        for (int warp = 0; warp < 4; ++warp) {
          tensor_load<Eviction::first>(&slot.rows<kWarpRows>(warp), map, channel, runs_[warp].j,
                                       runs_[warp].line, full);
        }
      });
    }
  }

 private:
  Queue<Slot, kSlots>& slots_;
  int tile_;
  PairRun runs_[4];
};

template <int kSlots>
__device__ __forceinline__ Panel<bf16> take_planes(Queue<Slot, kSlots>& slots, int warp) {
  const Slot& slot = slots.take();
  Panel<bf16> panel;
#pragma unroll
  for (int step = 0; step < kPanelSteps; ++step) panel.put(step, slot.load_transposed(step, warp));
  slots.release_after_loads();
  return panel;
}

template <class T = Activation, int kSlots>
__device__ __forceinline__ Panel<T> take_rows(Queue<Slot, kSlots>& slots, int warp) {
  Panel<T> panel;
#pragma unroll
  for (int first = 0; first < kPanelOctets; first += kSlotColumns / 8) {
    const Slot& slot = slots.take();
    if constexpr (kIsHalf<T>) {
#pragma unroll
      for (int step = 0; step < kPanelSteps; ++step) panel.put(step, slot.load(warp, step));
    } else {
#pragma unroll
      for (int i = 0; i < kSlotColumns / 4; ++i) {
        const u8* pair = slot.bytes() + float_pair_offset(warp, i / 2, i % 2);
        panel.pairs[first + i / 2][i % 2] = Packed<T, 2>::load(reinterpret_cast<const T*>(pair));
      }
    }
    slots.release_after_loads();
  }
  return panel;
}

/// A consumer's way out. Each warp stores a quarter of each staged tile.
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
      Slot& slot = staging_[next_];
      if constexpr (kIsHalf<Activation>) {
#pragma unroll
        for (int step = 0; step < kPanelSteps; ++step)
          slot.store(warp_, step, fragment_of(step, value));
      } else {
#pragma unroll
        for (int i = 0; i < kSlotColumns / 4; ++i) {
          const int octet = first + i / 2;
          *reinterpret_cast<float2*>(slot.bytes() + float_pair_offset(warp_, octet, i % 2)) = {
              value(octet, i % 2 * 2), value(octet, i % 2 * 2 + 1)};
        }
      }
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

/// It keeps its relative accuracy however nearly the gate is shut.
__device__ __forceinline__ float sigmoid(float sum) {
  return fast_reciprocal(1 + fast_exp2(-1.44269504F * sum));
}

/// Starts an accumulator at the biases of its 64 columns.
__device__ __forceinline__ void start_at(Accumulator<kPanel>& acc, const float* biases) {
#pragma unroll
  for (int i = 0; i < kPanel / 2; ++i) acc[i / 4][i % 4] = channel_value(biases, i / 4, i % 4);
}

}  // namespace hone::trimul_op
