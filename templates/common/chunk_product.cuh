// Multiplies rows that are held in registers by the next chunk of a SlabRing.
//
// mma and wgmma lay out both the left operand and the sums alike, so the kernels around this are
// the same for either.
#pragma once

#include "common/slab_ring.cuh"

namespace hone {

constexpr int kStepsPerSlab = kSlabDepth / kStepDepth;

/// What wgmma() computes, by one warp for its own rows.
template <int kTiles>
__device__ __forceinline__ void warp_product(float (&sums)[kTiles][4], const Fragment& a,
                                             const u8* slab, int step) {
  const int lane = lane_id();
  const u8* row = slab + swizzled(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2);
#pragma unroll
  for (int tile = 0; tile < kTiles; tile += 2) {
    const Fragment b = load_matrices(row + tile * 8 * kSlabRowBytes);
    mma(sums[tile], a, b.words[0], b.words[1]);
    mma(sums[tile + 1], a, b.words[2], b.words[3]);
  }
}

/// Rows whose fragments all stay in registers.
template <int kSteps>
struct HeldRows {
  static constexpr bool kHeld = true;
  Fragment fragments[kSteps];

  __device__ __forceinline__ const Fragment* slab(int index) const {
    return fragments + index * kStepsPerSlab;
  }
};

/// sums += the rows' part that meets slab `index` of a chunk, times that slab.
template <SlabStream kStream, Pipeline kPipeline>
__device__ __forceinline__ void multiply_slab(Accumulator<kStream.chunk_rows>& sums,
                                              const Fragment* a, const u8* slab, int index) {
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_begin();
#pragma unroll
  for (int step = 0; step < kStepsPerSlab; ++step) {
    if (index * kStepsPerSlab + step >= kStream.steps()) break;
    if constexpr (kPipeline == Pipeline::wgmma) {
      wgmma(sums, a[step], slab, step);
    } else {
      warp_product(sums, a[step], slab, step);
    }
  }
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_commit();
}

/// sums += rows chunk'. `rows.slab(i)` gives the fragments that meet slab i. Unless Rows::kHeld,
/// they last only until the next such call.
template <class Rows, SlabStream kStream, Pipeline kPipeline, int kThreads>
__device__ __forceinline__ void multiply_chunk(Accumulator<kStream.chunk_rows>& sums, Rows& rows,
                                               SlabRing<kStream, kPipeline, kThreads>& ring) {
  constexpr bool kAsync = kPipeline == Pipeline::wgmma;
  // Then a stage's products are still running while the next stage's are issued.
  constexpr bool kOverlap = kAsync && Rows::kHeld;
  if constexpr (kAsync) pin_registers(sums);
  int previous = 0;
#pragma unroll
  for (int first = 0; first < kStream.slabs_per_chunk(); first += kStream.stage_slabs) {
    const int stage = ring.take();
#pragma unroll
    for (int i = 0; i < kStream.stage_slabs; ++i) {
      multiply_slab<kStream, kPipeline>(sums, rows.slab(first + i), ring.slab(stage, i), first + i);
      if constexpr (kAsync && !kOverlap) wgmma_wait<0>();
    }
    if constexpr (kOverlap) {
      wgmma_wait<kStream.stage_slabs>();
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
  if constexpr (kAsync) pin_registers(sums);
}

}  // namespace hone
