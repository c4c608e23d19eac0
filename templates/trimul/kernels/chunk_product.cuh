// Multiplies rows that are held in registers by the next chunk of a WeightRing.
//
// mma and wgmma lay out both the left operand and the accumulator alike, so the kernels around this
// are the same for either.
#pragma once

#include "common/mma/warp.cuh"
#include "common/mma/warpgroup.cuh"
#include "trimul/kernels/weight_ring.cuh"

namespace hone::trimul_op {

/// Rows that stay in registers for a whole chunk.
template <int kSteps, int kParts>
struct HeldRows : RegisterTile<f16, kSteps, kParts> {
  static constexpr bool kHeld = true;

  __device__ __forceinline__ const Fragment* k_tile(int part, int index) const {
    return this->fragments[part] + index * kStepsPerKTile;
  }
};

/// acc += the rows' part that meets k-tile `index` of a term, times that k-tile.
template <WeightStream kStream, Pipeline kPipeline>
__device__ __forceinline__ void multiply_k_tile(Accumulator<kStream.chunk_rows>& acc,
                                                const Fragment* a,
                                                const SharedTile<f16, kStream.chunk_rows>& weights,
                                                int index) {
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_fence();
#pragma unroll
  for (int step = 0; step < kStepsPerKTile; ++step) {
    if (index * kStepsPerKTile + step >= kStream.steps()) break;
    if constexpr (kPipeline == Pipeline::wgmma) {
      warpgroup_product(acc, a[step], weights, step);
    } else {
      warp_product(acc, a[step], weights, step);
    }
  }
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_commit();
}

/// acc += rows chunk'. `rows.k_tile(part, i)` gives the fragments that meet k-tile i of a term.
/// Unless Rows::kHeld, they last only until the next such call.
template <class Rows, WeightStream kStream, Pipeline kPipeline, int kThreads>
__device__ __forceinline__ void multiply_chunk(Accumulator<kStream.chunk_rows>& acc, Rows& rows,
                                               WeightRing<kStream, kPipeline, kThreads>& ring) {
  constexpr bool kAsync = kPipeline == Pipeline::wgmma;
  // Then a stage's products are still running while the next stage's are issued.
  constexpr bool kOverlap = kAsync && Rows::kHeld;
  if constexpr (kAsync) pin_registers(acc);
  int previous = 0;
#pragma unroll
  for (int first = 0; first < kStream.k_tiles_per_chunk(); first += kStream.stage_k_tiles) {
    const int stage = ring.take();
#pragma unroll
    for (int i = 0; i < kStream.stage_k_tiles; ++i) {
      const int part = kStream.left_part((first + i) / kStream.k_tiles_per_term());
      const int index = (first + i) % kStream.k_tiles_per_term();
      multiply_k_tile<kStream, kPipeline>(acc, rows.k_tile(part, index), ring.k_tile(stage, i),
                                          index);
      if constexpr (kAsync && !kOverlap) wgmma_wait<0>();
    }
    if constexpr (kOverlap) {
      wgmma_wait<kStream.stage_k_tiles>();
      if (first > 0) ring.release(previous);
      previous = stage;
    } else {
      ring.release(stage);
    }
  }
  if constexpr (kOverlap) {
    wgmma_wait<0>();
    ring.release(previous);
  }
  if constexpr (kAsync) pin_registers(acc);
}

}  // namespace hone::trimul_op
