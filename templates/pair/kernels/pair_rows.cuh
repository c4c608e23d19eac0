// The pairs that a thread of the front or the MLP kernel works on, and their layer norm.
//
// A consumer owns a tile of 64 pairs at a time. Four lanes share two of them, and each lane has 8
// neighbouring channels of every 32, which are called a slice.
//
// Constants: as in form.cuh and feed.cuh; TYPE, of x and y; PREFETCH.
#pragma once

#include "common/tile/reduce.cuh"
#include "pair/kernels/feed.cuh"
#include "pair/kernels/form.cuh"

namespace hone::pair_op {

constexpr int kSlices = kPaddedDim / kQuadChannels;
using Normed = RegisterTile<Half, kPaddedDim / kStepK, PARTS>;

template <class T>
using Slice = Packed<T, kLaneChannels>;

/// This lane's first channel in a slice.
__device__ __forceinline__ int channel_of(int slice) {
  return slice * kQuadChannels + lane_id() % 4 * kLaneChannels;
}

/// Whether this lane's part of a slice is within kCount channels. Mostly the compiler knows.
template <int kCount>
__device__ __forceinline__ bool is_within(int slice) {
  return (kCount % kQuadChannels == 0 ? slice * kQuadChannels : channel_of(slice)) < kCount;
}

/// Channel i of a slice, for one of the thread's two pairs.
template <int kOctets>
__device__ __forceinline__ float& element(float (&acc)[kOctets][4], int slice, int half, int i) {
  return acc[4 * slice + i / 2][2 * half + i % 2];
}

template <int kSteps, class Value>
__device__ __forceinline__ void put_slice(RegisterTile<Half, kSteps, PARTS>& tile, int slice,
                                          int half, Value value) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    tile.put(2 * slice + i / 2, i % 2 * 2 + half, {value(2 * i), value(2 * i + 1)});
}

/// Starts an accumulator at its biases, or at zero if the layer has none.
template <int kOctets>
__device__ __forceinline__ void start_at(float (&acc)[kOctets][4], const float* biases) {
#pragma unroll
  for (int slice = 0; slice < kOctets / 4; ++slice) {
    const auto values =
        BIASED != 0 ? Slice<float>::load(biases + channel_of(slice)) : Slice<float>{};
#pragma unroll
    for (int i = 0; i < 2 * kLaneChannels; ++i) element(acc, slice, i % 2, i / 2) = values(i / 2);
  }
}

struct Pair {
  u32 index;  ///< In x and y.
  u32 row;    ///< Within the launch.
  u32 column;
  bool is_real;  ///< Past the last pair, a thread repeats that one and stores nothing.
};

/// A launch covers `count` pairs, from row `first_row` of all the samples' rows on. The rows of the
/// ending node are the columns of x.
struct PairRange {
  int count;
  int n;
  int first_row;
  int is_transposed;

  __device__ __forceinline__ Pair at(int tile, int half) const {
    const u32 wanted = static_cast<u32>(tile) * kWarpgroupRows + threadIdx.x / 32 % 4 * kWarpRows +
                       threadIdx.x % 32 / 4 + 8 * half;
    const bool is_real = wanted < static_cast<u32>(count);
    const u32 own = is_real ? wanted : count - 1;
    if constexpr (kActivation != Activation::gate) return {own, 0, 0, is_real};
    const u32 row = own / n;
    const u32 column = own % n;
    const u32 within = (first_row + row) % n;
    const u32 index =
        is_transposed != 0 ? (first_row + row - within + column) * n + within : first_row * n + own;
    return {index, row, column, is_real};
  }

  /// Where a pair's `channel` lies in the planes of q, k and v, counted in a lane's slices. A head
  /// of a pair has kParts times its channels.
  template <int kParts = 1>
  __device__ __forceinline__ i64 in_planes(const Pair& pair, u32 channel) const {
    constexpr u32 kPerHead = kParts * WIDTH / kLaneChannels;
    const u32 within = (channel / WIDTH * n + pair.column) * kPerHead + channel % WIDTH / 8;
    return i64{pair.row} * (3 * kParts * HIDDEN / kLaneChannels * n) + within;
  }

  __device__ __forceinline__ static int stride() { return static_cast<int>(gridDim.x) * CONSUMERS; }

  /// All of a block's consumers take equally many tiles, since they share the weights.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(int consumer, Visit visit) const {
    const int tiles = pieces(count, kWarpgroupRows);
#pragma unroll 1
    for (int first = static_cast<int>(blockIdx.x) * CONSUMERS; first < tiles; first += stride())
      visit(first + consumer);
  }
};

__device__ __forceinline__ Slice<TYPE> load_slice(const TYPE* x, const Pair& pair, int slice) {
  if (!is_within<DIM>(slice)) return {};
  return Slice<TYPE>::load(x + i64{pair.index} * DIM + channel_of(slice));
}

/// Past the last pair, all the GPU's threads would queue for one line of L2.
__device__ __forceinline__ void prefetch_pair(const TYPE* x, const Pair& pair) {
  constexpr int kFetch = 64 / sizeof(TYPE);
#pragma unroll
  for (int first = 0; first < DIM; first += 4 * kFetch) {
    const int channel = first + lane_id() % 4 * kFetch;
    if (pair.is_real && channel < DIM) prefetch(x + i64{pair.index} * DIM + channel);
  }
}

/// Wider rows would not fit in the registers beside z, so each pass reads them from the cache.
constexpr bool kHoldsRows = kPaddedDim <= 128;

/// The mean of a row's slice(0), slice(1) and so on, and what scales its deviations to unit
/// variance.
template <class Row>
__device__ __forceinline__ float2 moments_of(Row slice, float epsilon) {
  const auto mean_of = [&](auto add) {
    constexpr int kUnrolled = kHoldsRows ? kSlices : kSlices / 2;
    float sums[2] = {};
#pragma unroll kUnrolled
    for (int index = 0; index < kSlices; ++index) {
      const Slice<TYPE> values = slice(index);
#pragma unroll
      for (int i = 0; i < kLaneChannels; ++i) {
        if (DIM == kPaddedDim || is_within<DIM>(index)) sums[i % 2] = add(sums[i % 2], values(i));
      }
    }
    return sum_over_lanes<4>(sums[0] + sums[1]) * (1.0F / DIM);
  };
  const float mean = mean_of([](float sum, float x) { return sum + x; });
  const float variance = mean_of([&](float sum, float x) { return fmaf(x - mean, x - mean, sum); });
  return {mean, rsqrtf(variance + epsilon)};
}

/// The layer norm of the thread's pairs. The table's zeros clear the padding.
__device__ __forceinline__ void normalise(Normed& z, const TYPE* x, const Pair (&pairs)[2],
                                          const float* table, float epsilon) {
  Slice<TYPE> held[2][kHoldsRows ? kSlices : 1];
#pragma unroll
  for (int i = 0; i < 2 * kSlices && kHoldsRows; ++i)
    held[i / kSlices][i % kSlices] = load_slice(x, pairs[i / kSlices], i % kSlices);
  const auto read = [&](int half, int slice) {
    return kHoldsRows ? held[half][slice] : load_slice(x, pairs[half], slice);
  };
  const float2 moments[2] = {moments_of([&](int slice) { return read(0, slice); }, epsilon),
                             moments_of([&](int slice) { return read(1, slice); }, epsilon)};
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice) {
    const auto weight = Slice<float>::load(table + channel_of(slice));
    const auto bias = Slice<float>::load(table + kNormBias + channel_of(slice));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Slice<TYPE> values = read(half, slice);
      put_slice(z, slice, half, [&](int i) {
        return fmaf((values(i) - moments[half].x) * moments[half].y, weight(i), bias(i));
      });
    }
  }
}

}  // namespace hone::pair_op
