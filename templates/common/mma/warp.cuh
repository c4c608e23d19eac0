// A warp's products over tiles, by mma (sm_80).
#pragma once

#include "common/tile/register_tile.cuh"
#include "common/tile/shared_tile.cuh"

namespace hone {

/// acc[16, N] += a times the transpose of one step of b's columns. It is what wgmma() computes for
/// this warp with a K-major b.
template <class Half, int kN, int kK>
__device__ __forceinline__ void warp_product(Accumulator<kN>& acc, const Fragment& a,
                                             const SharedTile<Half, kN, kK>& b, int step) {
  const u8* row = b.bytes() + b.template lane_offset<true>(0, step);
#pragma unroll
  for (int octet = 0; octet < kN / 8; octet += 2) {
    const Fragment block = load_matrices(row + octet * 8 * kSwizzleBytes);
    mma<Half>(acc[octet], a, block.words[0], block.words[1]);
    mma<Half>(acc[octet + 1], a, block.words[2], block.words[3]);
  }
}

/// acc[16, 8] += a b, from the first kParts parts of each. The words of b are those of two mmas,
/// and `side` picks one. The product of the low parts is too small to matter, and the largest term
/// comes last.
template <int kParts, class Half>
__device__ __forceinline__ void split_product(float (&acc)[4], const RegisterTile<Half, 1, 2>& a,
                                              const RegisterTile<Half, 1, 2>& b, int side) {
  const auto term = [&](int of_a, int of_b) {
    const u32* words = b.fragments[of_b][0].words + 2 * side;
    mma<Half>(acc, a.fragments[of_a][0], words[0], words[1]);
  };
  if constexpr (kParts == 2) {
    term(1, 0);
    term(0, 1);
  }
  term(0, 0);
}

}  // namespace hone
