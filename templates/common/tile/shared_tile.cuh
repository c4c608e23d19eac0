// A tile in shared memory, in the layout that TMA and wgmma call the 128-byte swizzle.
//
// The tile is cut into panels of columns that are 128 bytes wide, and each panel is row-major. The
// 16-byte units of a row are permuted by its number, so no row or column meets a bank twice.
#pragma once

#include "common/thread.cuh"

namespace hone {

constexpr int kUnitBytes = 16;
constexpr int kUnitsPerRow = kSwizzleBytes / kUnitBytes;

/// Where unit `unit` of row `row` lies in its panel.
__device__ __forceinline__ int swizzled(int row, int unit) {
  return row * kSwizzleBytes + (unit ^ (row & 7)) * kUnitBytes;
}

template <class T, int kRows, int kColumns = kSwizzleBytes / sizeof(T)>
struct alignas(8 * kSwizzleBytes) SharedTile {
  static constexpr int kPanelColumns = kSwizzleBytes / sizeof(T);
  static constexpr int kPanels = kColumns / kPanelColumns;
  static constexpr int kBlockRowBytes = 16 * kSwizzleBytes;
  static_assert(kRows % 8 == 0 && kColumns % kPanelColumns == 0);

  T swizzled_elements[kRows * kColumns];

  __device__ __forceinline__ u8* bytes() { return reinterpret_cast<u8*>(this); }
  __device__ __forceinline__ const u8* bytes() const { return reinterpret_cast<const u8*>(this); }

  /// The tile that starts at a multiple of 1024 bytes.
  __device__ __forceinline__ static SharedTile& at(u8* memory) {
    return *reinterpret_cast<SharedTile*>(memory);
  }

  /// Rows kCount `index` onward, as a tile of their own.
  template <int kCount>
  __device__ __forceinline__ SharedTile<T, kCount>& rows(int index) {
    static_assert(kPanels == 1);
    return SharedTile<T, kCount>::at(bytes() + index * kCount * kSwizzleBytes);
  }

  // A warp moves the 16x16 block of 16-bit values that starts at row 16 `down` and column 16
  // `across`, to or from a fragment.

  __device__ __forceinline__ Fragment load(int down, int across) const {
    return load_matrices(bytes() + lane_offset<false>(down, across));
  }
  __device__ __forceinline__ Fragment load_transposed(int down, int across) const {
    return load_matrices_transposed(bytes() + lane_offset<true>(down, across));
  }
  __device__ __forceinline__ void store(int down, int across, const Fragment& block) {
    store_matrices(bytes() + (lane_offset<false>(0, across) + down * kBlockRowBytes), block);
  }
  __device__ __forceinline__ void store_transposed(int down, int across, const Fragment& block) {
    store_matrices_transposed(bytes() + (lane_offset<true>(0, across) + down * kBlockRowBytes),
                              block);
  }

  /// Of the unit that this lane passes to move a block. Its four 8x8 matrices go column by column,
  /// or row by row if kByRows.
  template <bool kByRows>
  __device__ __forceinline__ static int lane_offset(int down, int across) {
    static_assert(sizeof(T) == 2);
    const int lane = lane_id();
    const int panel = kPanels > 1 ? across / 4 : 0;
    const int half = lane / 16;
    const int row = (kByRows ? half : lane / 8 % 2) + 2 * down;
    return swizzled(8 * row + lane % 8,
                    2 * (across - 4 * panel) + (kByRows ? lane / 8 % 2 : half)) +
           panel * kRows * kSwizzleBytes;
  }
};

}  // namespace hone
