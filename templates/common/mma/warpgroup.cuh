// A warpgroup's asynchronous products over tiles, by wgmma (sm_90a).
//
// A K-major operand is a tile of [M or N, K], and an MN-major one a tile of [K, M or N]. So either
// operand can be used transposed, as it lies.
#pragma once

#include "common/tile/register_tile.cuh"
#include "common/tile/shared_tile.cuh"

namespace hone {

/// One step of K of a tile: 32 bytes of each row if it is K-major, and else 16 rows.
template <Major kMajor = Major::k, class T, int kRows, int kColumns>
__device__ __forceinline__ MatrixDescriptor<T, kMajor> describe(
    const SharedTile<T, kRows, kColumns>& tile, int step) {
  static_assert(kMajor == Major::k || sizeof(T) == 2, "TF32 operands must be K-major");
  // Addresses and offsets count 16-byte units.
  constexpr int kPanel = kRows * kUnitsPerRow;
  constexpr u64 kSwizzle128 = 1ULL << 62;
  constexpr u64 kStrideOffset = u64{8 * kUnitsPerRow} << 32;  // To the next 8 rows.
  constexpr u64 kLeadingOffset = kMajor == Major::mn ? u64{kPanel} << 16 : 0;
  const int offset = kMajor == Major::mn                    ? step * kStepK * kUnitsPerRow
                     : sizeof(T) * kColumns > kSwizzleBytes ? step / 4 * kPanel + step % 4 * 2
                                                            : 2 * step;
  return {kSwizzle128 | kStrideOffset | kLeadingOffset |
          ((shared_address(tile.bytes()) & 0x3FFFF) / 16 + offset)};
}

/// Starts acc[64, N] += a times one step of b, as one wgmma.
template <Major kB = Major::k, class T, int kOctets, int kRows, int kColumns>
__device__ __forceinline__ void warpgroup_product(float (&acc)[kOctets][4], const Fragment& a,
                                                  const SharedTile<T, kRows, kColumns>& b,
                                                  int step) {
  wgmma(acc, a, describe<kB>(b, step));
}

/// The K of a tile of 16-bit values whose other side is kSide.
template <Major kMajor, int kSide, int kRows, int kColumns>
constexpr int k_of_operand() {
  constexpr int kSides[] = {kRows, kColumns};
  static_assert(kSides[kMajor == Major::k ? 0 : 1] == kSide, "the tile does not fit the product");
  return kRows * kColumns / kSide;
}

/// Starts acc[64, N] += a b as one group of wgmmas. wait_for_products() ends it.
template <Major kA = Major::k, Major kB = Major::k, class Half, int kOctets, int kARows,
          int kAColumns, int kBRows, int kBColumns>
__device__ __forceinline__ void start_product(float (&acc)[kOctets][4],
                                              const SharedTile<Half, kARows, kAColumns>& a,
                                              const SharedTile<Half, kBRows, kBColumns>& b) {
  constexpr int kK = k_of_operand<kB, 8 * kOctets, kBRows, kBColumns>();
  static_assert(kK == k_of_operand<kA, kWarpgroupRows, kARows, kAColumns>() && kK % kStepK == 0);
  pin_registers(acc);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < kK / kStepK; ++step)
    wgmma(acc, describe<kA>(a, step), describe<kB>(b, step));
  wgmma_commit();
}

/// The same with each warp's 16 rows of a in its registers.
template <Major kB = Major::k, class Half, int kOctets, int kSteps, int kBRows, int kBColumns>
__device__ __forceinline__ void start_product(float (&acc)[kOctets][4],
                                              const RegisterTile<Half, kSteps>& a,
                                              const SharedTile<Half, kBRows, kBColumns>& b) {
  static_assert(kSteps * kStepK == k_of_operand<kB, 8 * kOctets, kBRows, kBColumns>());
  pin_registers(acc);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    warpgroup_product<kB>(acc, a.fragments[0][step], b, step);
  wgmma_commit();
}

/// After this the accumulator may be read, and the operands of all products may change. To free
/// just the operands of all but the latest n, call wgmma_wait<n>().
template <int kOctets>
__device__ __forceinline__ void wait_for_products(float (&acc)[kOctets][4]) {
  wgmma_wait<0>();
  pin_registers(acc);
}

}  // namespace hone
