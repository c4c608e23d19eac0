// A chunk of one of TriMul's linear layers, for a warpgroup's tile.
//
// Constants: as in form.cuh, and CHUNK.
#pragma once

#include "trimul/kernels/gates.cuh"

namespace hone::trimul_op {

constexpr Packing kPacking{kForm, CHUNK};
constexpr int kChunkSteps = CHUNK / kStepK;

using ChunkAccumulator = Accumulator<CHUNK>;

/// With two parts, puts the units of `kRows` rows after their `biases`. The whole block calls this.
template <int kRows, int kThreads>
__device__ __forceinline__ void load_row_units(float* biases, const u8* packed, int first_chunk) {
  constexpr int kOffset = kPacking.x_unit_offset(0);
  const auto* units = reinterpret_cast<const float*>(packed + kOffset) + first_chunk * CHUNK;
  for (int row = thread_id(); PARTS > 1 && row < kRows; row += kThreads)
    biases[kRows + row] = units[row];
}

/// acc = the chunk's biases + rows times the ring's next chunk. The table has `kRows` biases.
template <int kRows, class Rows, class Weights>
__device__ __forceinline__ void project(ChunkAccumulator& acc, const float* biases, Rows& rows,
                                        Weights& ring) {
  const auto* pairs = reinterpret_cast<const float2*>(biases) + lane_id() % 4;
  // The tensor cores round their results toward zero. With a large bias in the accumulator, `full`
  // would notice.
  constexpr bool kStartsWithBias = PARTS == 1;
#pragma unroll
  for (int tile = 0; tile < CHUNK / 8; ++tile) {
    const float2 bias = kStartsWithBias ? pairs[4 * tile] : float2{0, 0};
    acc[tile][0] = acc[tile][2] = bias.x;
    acc[tile][1] = acc[tile][3] = bias.y;
  }
  multiply_chunk(acc, rows, ring);
  if constexpr (!kStartsWithBias) {
#pragma unroll
    for (int i = 0; i < CHUNK / 2; ++i) {
      const float2 bias = pairs[i / 4 * 4];
      const float2 unit = pairs[i / 4 * 4 + kRows / 2];
      float& sum = acc[i / 4][i % 4];
      sum = i % 2 == 0 ? fmaf(sum, unit.x, bias.x) : fmaf(sum, unit.y, bias.y);
    }
  }
}

/// Puts the sigmoids of a chunk of the output gate into `gates`, from `first_step` on.
template <int kSteps, int kParts>
__device__ __forceinline__ void put_gate(HeldRows<kSteps, kParts>& gates, int first_step,
                                         const ChunkAccumulator& acc) {
  const Sigmoid sigmoid;
#pragma unroll
  for (int i = 0; i < 4 * kChunkSteps; ++i) {
    if (first_step + i / 4 >= kSteps) break;
    const float2 pair = pair_of(acc, i / 4, i % 4);
    hold_gates(gates, first_step + i / 4, i % 4, {sigmoid(pair.x), sigmoid(pair.y)});
  }
}

}  // namespace hone::trimul_op
