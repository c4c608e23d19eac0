// Multiplies rows that are held in registers by the next chunk of a SlabRing.
//
// mma and wgmma lay out both the left operand and the sums alike, so the kernels around this are
// the same for either.
#pragma once

#include "common/elements.cuh"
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

/// A warp's 16 rows in registers, as the sum of kParts fp16 parts.
template <int kSteps, int kParts>
struct HeldRows {
  static constexpr bool kHeld = true;
  Fragment fragments[kParts][kSteps];

  __device__ __forceinline__ void put(int step, int word, float2 pair) {
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      fragments[part][step].words[word] = take_part<f16>(pair.x, pair.y);
  }

  __device__ __forceinline__ float2 get(int step, int word) const {
    const float2 high = unpack<f16>(fragments[0][step].words[word]);
    if constexpr (kParts == 1) return high;
    const float2 low = unpack<f16>(fragments[kParts - 1][step].words[word]);
    return {high.x + low.x, high.y + low.y};
  }

  __device__ __forceinline__ const Fragment* slab(int part, int index) const {
    return fragments[part] + index * kStepsPerSlab;
  }
};

/// sums += the rows' part that meets slab `index` of a term, times that slab.
template <SlabStream kStream, Pipeline kPipeline>
__device__ __forceinline__ void multiply_slab(Accumulator<kStream.chunk_rows>& sums,
                                              const Fragment* a, const u8* slab, int index) {
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_begin();
#pragma unroll
  for (int step = 0; step < kStepsPerSlab; ++step) {
    if (index * kStepsPerSlab + step >= kStream.steps()) break;
    if constexpr (kPipeline == Pipeline::wgmma) {
      wgmma<f16>(sums, a[step], slab, step);
    } else {
      warp_product(sums, a[step], slab, step);
    }
  }
  if constexpr (kPipeline == Pipeline::wgmma) wgmma_commit();
}

/// sums += rows chunk'. `rows.slab(part, i)` gives the fragments that meet slab i of a term. Unless
/// Rows::kHeld, they last only until the next such call.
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
      const int part = kStream.left_part((first + i) / kStream.slabs_per_term());
      const int index = (first + i) % kStream.slabs_per_term();
      multiply_slab<kStream, kPipeline>(sums, rows.slab(part, index), ring.slab(stage, i), index);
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
