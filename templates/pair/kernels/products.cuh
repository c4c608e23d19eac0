// A warpgroup's products by wgmma or by mma, which lay out their registers alike. Products go
// between begin_products() and commit_products(), and have ended after finish_products().
//
// Constants: PIPELINE; HALF, the operands' type; PARTS, as in parts.cuh.
#pragma once

#include "common/tile/register_tile.cuh"
#include "pair/kernels/layout.hpp"
#include "pair/kernels/operand_tile.cuh"

#ifdef HONE_HOST
#include "common/host/wgmma_overwrite.cuh"
#else
#include "common/ptx/wgmma_overwrite.cuh"
#endif

namespace hone::pair_op {

using Half = HALF;
constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr bool kUsesWgmma = kPipeline == Pipeline::wgmma;

template <class... Accumulators>
__device__ __forceinline__ void begin_products(Accumulators&... accs) {
  if constexpr (kUsesWgmma) {
    (pin_registers(accs), ...);
    wgmma_fence();
  }
}

__device__ __forceinline__ void commit_products() {
  if constexpr (kUsesWgmma) wgmma_commit();
}

template <class... Accumulators>
__device__ __forceinline__ void finish_products(Accumulators&... accs) {
  if constexpr (kUsesWgmma) {
    wgmma_wait<0>();
    (pin_registers(accs), ...);
  }
}

/// acc += a times one step of b. Without kAdds the product replaces the accumulator.
template <bool kAdds, Major kB, int kOctets, class T, int kRows, int kColumns>
__device__ __forceinline__ void multiply_step(float (&acc)[kOctets][4], const Fragment& a,
                                              const OperandTile<T, kRows, kColumns>& b, int step) {
  if constexpr (kUsesWgmma) {
    wgmma<kAdds>(acc, a, b.template describe<kB>(step));
  } else {
#pragma unroll
    for (int i = 0; i < 4 * kOctets && !kAdds; ++i) acc[i / 4][i % 4] = 0;
#pragma unroll
    for (int pair = 0; pair < kOctets / 2; ++pair) {
      const Fragment block = kB == Major::k
                                 ? load_matrices(b.template block<true>(pair, step))
                                 : load_matrices_transposed(b.template block<false>(step, pair));
      mma<T>(acc[2 * pair], a, block.words[0], block.words[1]);
      mma<T>(acc[2 * pair + 1], a, block.words[2], block.words[3]);
    }
  }
}

/// The terms of a product that have `part` of its right operand, which is in b. Part 0 comes first.
template <bool kAdds, Major kB = Major::k, int kOctets, int kSteps, class Tile>
__device__ __forceinline__ void multiply(float (&acc)[kOctets][4],
                                         const RegisterTile<Half, kSteps, PARTS>& a, const Tile& b,
                                         int part) {
#pragma unroll
  for (int i = 0; i < PARTS * kSteps; ++i) {
    if (i / kSteps + part >= PARTS) continue;
    const Fragment& left = a.fragments[i / kSteps][i % kSteps];
    if (part == 0 && i == 0) {
      multiply_step<kAdds, kB>(acc, left, b, 0);
    } else {
      multiply_step<true, kB>(acc, left, b, i % kSteps);
    }
  }
}

/// acc = a times the transpose of b.
template <int kOctets, int kK>
__device__ __forceinline__ void multiply_tiles(
    float (&acc)[kOctets][4], const OperandTile<Half, kWarpgroupRows, kK> (&a)[PARTS],
    const OperandTile<Half, 8 * kOctets, kK> (&b)[PARTS]) {
  constexpr int kSteps = kK / kStepK;
  if constexpr (kUsesWgmma) {
    wgmma_overwrite(acc, a[0].template describe<Major::k>(0), b[0].template describe<Major::k>(0));
#pragma unroll
    for (int i = 1; i < (2 * PARTS - 1) * kSteps; ++i) {
      const int term = i / kSteps;
      wgmma(acc, a[term % 2].template describe<Major::k>(i % kSteps),
            b[term / 2].template describe<Major::k>(i % kSteps));
    }
  } else {
    RegisterTile<Half, kSteps, PARTS> rows;
#pragma unroll
    for (int i = 0; i < PARTS * kSteps; ++i) {
      rows.fragments[i / kSteps][i % kSteps] =
          load_matrices(a[i / kSteps].template block<false>(thread_id() / 32 % 4, i % kSteps));
    }
#pragma unroll
    for (int part = 0; part < PARTS; ++part) multiply<false>(acc, rows, b[part], part);
  }
}

}  // namespace hone::pair_op
