// A chunk of one of TriMul's linear layers, for a group's tile.
//
// Constants: as in form.cuh, and CHUNK.
#pragma once

#include "common/chunk_product.cuh"
#include "trimul/form.cuh"

namespace hone::trimul_op {

constexpr Packing kPacking{kForm, CHUNK};
constexpr int kChunkSteps = CHUNK / kStepDepth;

using Sums = Accumulator<CHUNK>;

/// sums = the chunk's biases + rows times the ring's next chunk.
template <class Rows, class Ring>
__device__ __forceinline__ void project(Sums& sums, const float* biases, Rows& rows, Ring& ring) {
  const auto* pairs = reinterpret_cast<const float2*>(biases) + lane_id() % 4;
#pragma unroll
  for (int tile = 0; tile < CHUNK / 8; ++tile) {
    const float2 bias = pairs[4 * tile];
    sums[tile][0] = sums[tile][2] = bias.x;
    sums[tile][1] = sums[tile][3] = bias.y;
  }
  multiply_chunk(sums, rows, ring);
}

/// The two sums that belong in a word of a step's fragment.
__device__ __forceinline__ float2 pair_of(const Sums& sums, int step, int word) {
  const float* pair = sums[2 * step + word / 2] + word % 2 * 2;
  return {pair[0], pair[1]};
}

/// Puts the sigmoids of a chunk of the output gate into `gates`, from `first_step` on.
template <int kSteps>
__device__ __forceinline__ void put_gate(HeldRows<kSteps, PARTS>& gates, int first_step,
                                         const Sums& sums) {
#pragma unroll
  for (int i = 0; i < 4 * kChunkSteps; ++i) {
    if (first_step + i / 4 >= kSteps) break;
    const float2 pair = pair_of(sums, i / 4, i % 4);
    gates.put(first_step + i / 4, i % 4, {gated(0.5F, pair.x), gated(0.5F, pair.y)});
  }
}

}  // namespace hone::trimul_op
