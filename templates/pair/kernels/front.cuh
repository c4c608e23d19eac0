// The front of triangle attention: the layer norm, and the projections to q, k, v and the bias.
//
//   planes  [rows, 3 * heads, n, PARTS, WIDTH]: each row's heads of q, then of k, then of v
//   bias    fp32 [samples, heads, n, n]. A launch that writes it covers all the pairs
//
// The kernel is persistent. A consumer holds its 64 normalised pairs in registers, and multiplies
// them by 64 rows of weights at a time.
//
// Constants: as in weight_feed.cuh; PROJECTIONS.
#include "pair/kernels/parts.cuh"
#include "pair/kernels/weight_feed.cuh"

namespace hone::pair_op {

constexpr Projections kProjections = Projections::PROJECTIONS;
constexpr int kFirstChunk = kProjections == Projections::heads ? 1 : 0;
constexpr int kLoads = kWeights.front_loads(kProjections);
constexpr int kHeads = HIDDEN / WIDTH;

using Projected = Accumulator<kFrontChunk>;
using Weights = WeightFeed<FrontTile, kLoads>;

__device__ __forceinline__ void project(Projected& acc, const Normed& z, Weights& weights,
                                        const float* table, int chunk) {
  if constexpr (BIASED != 0) start_at(acc, table + kFrontBias + chunk * kFrontChunk);
  weights.run(
      chunk - kFirstChunk,
      [&](const FrontTile& stage, int part) { multiply<BIASED != 0>(acc, z, stage, part); }, acc);
}

__device__ __forceinline__ void store_bias(float* bias, Projected& acc, const Pair (&pairs)[2],
                                           int n) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pair& pair = pairs[half];
    float* first = bias + (i64{pair.row / n} * kHeads * n + pair.row % n) * n + pair.column;
#pragma unroll
    for (int i = 0; i < (kHeads < kLaneChannels ? kHeads : kLaneChannels); ++i) {
      const int head = channel_of(0) + i;
      if (pair.is_real && head < kHeads) first[i64{head} * n * n] = element(acc, 0, half, i);
    }
  }
}

__device__ __forceinline__ void store_heads(Slice<Half>* planes, Projected& acc, int first_slice,
                                            const Pair (&pairs)[2], const PairRange& range) {
#pragma unroll
  for (int i = 0; i < 2 * kFrontChunk / kQuadChannels; ++i) {
    const int slice = i / 2;
    const int half = i % 2;
    if (!pairs[half].is_real || !is_within<3 * HIDDEN>(first_slice + slice)) continue;
    const int channel = channel_of(first_slice + slice);
    store_parts<PARTS>(planes + range.in_planes<PARTS>(pairs[half], channel), WIDTH / kLaneChannels,
                       [&](int j) { return element(acc, slice, half, j); });
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    pair_front(Slice<Half>* planes, float* bias, const TYPE* x, const u8* packed, float epsilon,
               int count, int n, int first_row, int is_transposed) {
  const PairRange range{count, n, first_row, is_transposed};
  const auto* table = reinterpret_cast<const float*>(packed + kTableOffset);
  Weights weights;
  const auto produce = [&] {
    weights.produce(range, [&](auto& feed, int step, int part) {
      feed.fill(sizeof(FrontTile), [&](FrontTile& tile, Mbarrier& full) {
        const u8* source =
            packed + part * kPartBytes + kFrontOffset + (kFirstChunk + step) * sizeof(FrontTile);
        copy_bytes(&tile, source, sizeof(FrontTile), full);
      });
    });
  };
  const auto consume = [&](int consumer) {
    range.for_each_tile(consumer, [&](int tile) {
      const Pair pairs[2] = {range.at(tile, 0), range.at(tile, 1)};
      Normed z;
      normalise(z, x, pairs, table, epsilon);
#pragma unroll
      for (int half = 0; half < 2 * PREFETCH; ++half)
        prefetch_pair(x, range.at(tile + PairRange::stride(), half));
      if constexpr (kProjections != Projections::heads) {
        Projected acc;
        project(acc, z, weights, table, 0);
        store_bias(bias, acc, pairs, n);
      }
#pragma unroll 1
      for (int chunk = 1; chunk < kFirstChunk + kLoads / PARTS; ++chunk) {
        Projected acc;
        project(acc, z, weights, table, chunk);
        store_heads(planes, acc, (chunk - 1) * (kFrontChunk / kQuadChannels), pairs, range);
      }
    });
  };
  run_roles(produce, consume);
}

}  // namespace hone::pair_op
