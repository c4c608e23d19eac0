// A tensor-core operand of 16-bit values in shared memory. Unlike SharedTile it may be as narrow as
// a head: rows of 16 and 32 values have the swizzles of 32 and 64 bytes.
#pragma once

#include "common/tile/shared_tile.cuh"

namespace hone::pair_op {

template <class T, int kRows, int kColumns>
struct alignas(8 * kSwizzleBytes) OperandTile {
  static constexpr int kSpan = 2 * kColumns < kSwizzleBytes ? 2 * kColumns : kSwizzleBytes;
  static_assert(sizeof(T) == 2 && kSpan % 32 == 0 && 2 * kColumns % kSpan == 0);

  u8 bytes[kRows * kColumns * 2];

  /// Where an element lies, in bytes.
  __device__ __forceinline__ static int offset(int row, int column) {
    const int unit = (row * kSpan / kSwizzleBytes) & (kSpan / kUnitBytes - 1);
    return (2 * column / kSpan * kRows + row) * kSpan + (2 * column % kSpan ^ unit * kUnitBytes);
  }

  /// One step of K, for wgmma. An MN-major tile is at most one span wide.
  template <Major kMajor>
  __device__ __forceinline__ MatrixDescriptor<T, kMajor> describe(int step) const {
    static_assert(kMajor == Major::k || 2 * kColumns == kSpan);
    constexpr u64 kSwizzle = kSpan == 128 ? 1 : kSpan == 64 ? 2 : 3;
    constexpr u64 kEightRows = 8 * kSpan / kUnitBytes;
    const int start = kMajor == Major::k ? offset(0, step * kStepK) : offset(step * kStepK, 0);
    return {kSwizzle << 62 | kEightRows << 32 |
            ((shared_address(bytes) & 0x3FFFF) / kUnitBytes + start / kUnitBytes)};
  }

  /// What this lane passes to move a 16x16 block, whose four 8x8 matrices go column by column, or
  /// row by row if kByRows.
  template <bool kByRows>
  __device__ __forceinline__ const u8* block(int down, int across) const {
    constexpr int kBlocks = kSpan / 32;
    const int minor = lane_id() / 8 % 2;
    const int major = lane_id() / 16;
    // Rows 16 apart have the same swizzle, so blocks differ by constants and share registers.
    const u8* first = bytes + offset(8 * (kByRows ? major : minor) + lane_id() % 8,
                                     16 * (across % kBlocks) + 8 * (kByRows ? minor : major));
    return first + (across / kBlocks * kRows + 16 * down) * kSpan;
  }
};

}  // namespace hone::pair_op
