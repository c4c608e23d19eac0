// The down projection for very few rows, each on its own. A block takes COLUMNS columns of one row
// of the output and one split of K. Each warp lists the non-zeros in its part of that, and
// reads just their rows of `value`, IN_FLIGHT loads at a time.
//
// Constants: as in activations.cuh; CLUSTER, as in SplitK; COLUMNS, WARPS and IN_FLIGHT.
#pragma once

#include "common/pipeline/split_k.cuh"
#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

constexpr int kLanesAcross = COLUMNS / 8;
constexpr int kRowsAtOnce = 32 / kLanesAcross;

struct alignas(8) Term {
  int index;
  float weight;
};

struct RowsShared {
  Term terms[WARPS][kChunk];
  float acc[WARPS][COLUMNS];
};
static_assert(sizeof(RowsShared) == WARPS * rows_warp_bytes(COLUMNS));

/// Lists the non-zeros of up to kChunk inputs from `first`, and returns their number.
__device__ __forceinline__ int list_terms(Term* terms, const Input* row, int first, int end) {
  float weights[kChunk / 32];
#pragma unroll
  for (int i = 0; i < kChunk / 32; ++i) {
    const int index = first + 32 * i + lane_id();
    weights[i] = index < end ? to_float(row[index]) : 0;
  }
  int count = 0;
#pragma unroll
  for (int i = 0; i < kChunk / 32; ++i) {
    const float weight = activation(weights[i]);
    const u32 live = __ballot_sync(kAllLanes, weight != 0 ? 1 : 0);
    if (weight != 0)
      terms[count + __popc(live & lanes_below())] = {first + 32 * i + lane_id(), weight};
    count += __popc(live);
  }
  __syncwarp();
  return count;
}

__device__ __forceinline__ void add_terms(float (&acc)[8], const Term* terms, int count,
                                          const Half* columns, int channels) {
  for (int first = lane_id() / kLanesAcross; first < count; first += IN_FLIGHT * kRowsAtOnce) {
    Packed<Half, 8> values[IN_FLIGHT] = {};
    float weights[IN_FLIGHT] = {};
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) {
      const int at = first + i * kRowsAtOnce;
      const Term term = terms[min(at, count - 1)];
      weights[i] = at < count ? term.weight : 0;
      if (at < count) values[i] = Packed<Half, 8>::load(columns + i64{term.index} * channels);
    }
#pragma unroll
    for (int i = 0; i < 8 * IN_FLIGHT; ++i)
      acc[i % 8] = fmaf(weights[i / 8], values[i / 8](i % 8), acc[i % 8]);
  }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, (IN_FLIGHT <= 8 ? 24 : 16) / WARPS)
    rwkv7_down_rows(Output* out, float* partial, const Input* input, const Half* value, int rows,
                    int channels, int k, int splits) {
  using Reduction = SplitK<Output, 1, COLUMNS, CLUSTER>;
  auto& shared = *reinterpret_cast<RowsShared*>(dynamic_shared() + Reduction::kSharedBytes);
  let_next_kernel_start();
  const Reduction reduction(out, partial, rows, channels, splits);
  Reduction::open();
  const int warp = warp_id();
  const int each = pieces(k, splits * WARPS);
  const int begin = (reduction.split * WARPS + warp) * each;
  const int end = min(begin + each, k);
  const Input* row = input + i64{reduction.first_row} * k;
  const int own_column = 8 * (lane_id() % kLanesAcross);
  for (int ahead = begin + 16 * lane_id(); ahead < end; ahead += 16 * 32) prefetch(row + ahead);
  wait_for_previous_kernel();

  float acc[8] = {};
  for (int first = begin; first < end; first += kChunk) {
    const int count = list_terms(shared.terms[warp], row, first, end);
    const int column = reduction.first_column + own_column;
    add_terms(acc, shared.terms[warp], column < channels ? count : 0, value + column, channels);
    __syncwarp();
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (int distance = 16; distance >= kLanesAcross; distance /= 2)
      acc[i] += __shfl_xor_sync(kAllLanes, acc[i], distance);
    if (lane_id() < kLanesAcross) shared.acc[warp][own_column + i] = acc[i];
  }
  __syncthreads();

  const auto locate = [](int pair) { return Coordinate{0, 2 * pair}; };
  if (const int pair = thread_id(); pair < COLUMNS / 2) {
    float2 total{0, 0};
#pragma unroll
    for (const auto& of_warp : shared.acc)
      total = {total.x + of_warp[2 * pair], total.y + of_warp[2 * pair + 1]};
    reduction.put(pair, total, locate);
  }
  reduction.finish(locate);
}

}  // namespace hone::rwkv7_op
