// How tiles of 64 pairs pass between global memory and a consumer's registers, 64 channels at a
// time and all by TMA. In global memory an array is either rows or planes:
//
//   rows    [samples n, n, channels] TYPE, as x is. Its map's box is one warp's 16 pairs
//   planes  [1, channels, pairs] of 16-bit values, over a padded window. The box of a map to load
//           with has 64 channels, and that of one to store with has 16
//
// Constants: TYPE; CONSUMERS; CLUSTER, the blocks that share their weights' loads; STAGING, the
// tiles in which a consumer's output waits for TMA.
#pragma once

#include "common/mma/warpgroup.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/tile/copy.cuh"
#include "trimul/kernels/stream_layout.hpp"
#include "trimul/kernels/window.cuh"

namespace hone::trimul_op {

using Activation = TYPE;
using Block = Roles<CONSUMERS>;
using Slot = SharedTile<bf16, kWarpgroupRows>;

constexpr int kPanelOctets = kPanel / 8;
constexpr int kPanelSteps = kPanel / kStepK;
/// The columns of rows that fill a slot.
constexpr int kSlotColumns = kSwizzleBytes / sizeof(Activation);

/// Where a warp's 16 pairs are among the rows. In the padding, `j` is past the last column.
struct PairRun {
  int sample;
  int line;
  int j;

  /// A thread has two pairs: `half` is 0 or 1.
  __device__ __forceinline__ int column(int half) const { return j + lane_id() / 4 + 8 * half; }
};

struct PairGrid : Window {
  __device__ __forceinline__ u32 padded_rows() const { return pieces(rows, kWarpRows) * kWarpRows; }
  __device__ __forceinline__ static int stride() { return static_cast<int>(gridDim.x) * CONSUMERS; }

  /// Calls visit(tile) for each of a consumer's tiles. All consumers of a cluster get as many, so
  /// the last may lie past the end, where TMA reads zeros and writes nothing.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(int consumer, Visit visit) const {
    const auto tiles = static_cast<int>(samples * padded_rows() * pitch / kWarpgroupRows);
    const auto block = static_cast<int>(blockIdx.x);
#pragma unroll 1
    for (int first = block / CLUSTER * CLUSTER * CONSUMERS; first < tiles; first += stride())
      visit(first + block % CLUSTER * CONSUMERS + consumer);
  }

  __device__ __forceinline__ PairRun run(int tile, int warp) const {
    const u32 pair = tile * kWarpgroupRows + warp * kWarpRows;
    const auto sample = static_cast<int>(pair / pitch / padded_rows());
    const auto i = static_cast<int>(pair / pitch % padded_rows());
    const int j = sample < samples && i < rows ? static_cast<int>(pair % pitch) : columns;
    return {min(sample, samples - 1), sample * n + i, j};
  }

  __device__ __forceinline__ bool has(PairRun run, int half) const {
    return run.column(half) < columns;
  }
  __device__ __forceinline__ i64 index(PairRun run, int half) const {
    return i64{run.line} * n + run.column(half);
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
template <class Half = bf16, class Value>
__device__ __forceinline__ Fragment fragment_of(int step, Value value) {
  Fragment fragment;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const int octet = 2 * step + word / 2;
    fragment.words[word] = pack<Half>(value(octet, word % 2 * 2), value(octet, word % 2 * 2 + 1));
  }
  return fragment;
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

  template <Eviction kEviction = Eviction::first>
  __device__ __forceinline__ void rows(const TensorMap& map, int channels, int first = 0) {
#pragma unroll 1
    for (int channel = first; channel < first + channels; channel += kSlotColumns) {
      slots_.push([&](Slot& slot, Mbarrier& full) {
#pragma unroll
        for (int warp = 0; warp < 4; ++warp) {
          tensor_load<kEviction>(&slot.rows<kWarpRows>(warp), map, channel, runs_[warp].j,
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

template <class T = bf16, int kSlots>
__device__ __forceinline__ Panel<T> take_planes(Queue<Slot, kSlots>& slots, int warp) {
  const Slot& slot = slots.take();
  Panel<T> panel;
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

/// Fills a warp's rows of a slot with value(octet, i), from octet `first` of a panel on.
template <class Value>
__device__ __forceinline__ void stage_rows(Slot& slot, int warp, int first, Value value) {
  if constexpr (kIsHalf<Activation>) {
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step)
      slot.store(warp, step, fragment_of<Activation>(step, value));
  } else {
#pragma unroll
    for (int i = 0; i < kSlotColumns / 4; ++i) {
      const int octet = first + i / 2;
      *reinterpret_cast<float2*>(slot.bytes() + float_pair_offset(warp, octet, i % 2)) = {
          value(octet, i % 2 * 2), value(octet, i % 2 * 2 + 1)};
    }
  }
}

}  // namespace hone::trimul_op
