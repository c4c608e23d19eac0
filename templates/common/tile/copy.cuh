// TMA's loads of shared tiles from a row-major matrix. One thread calls each.
//
// The matrix's tensor map has the 128-byte swizzle, and a box that is one panel wide. What lies
// outside the matrix arrives as zeros, and counts at the barrier all the same.
#pragma once

#include "common/tile/shared_tile.cuh"

namespace hone {

/// Loads the tile that starts at (row, column). With kCluster blocks, each calls this for the same
/// tile, reads a share of its rows, and multicasts those to all. The box has kRows / kCluster rows.
template <int kCluster = 1, class T, int kRows, int kColumns>
__device__ __forceinline__ void load_tile(SharedTile<T, kRows, kColumns>& tile,
                                          const TensorMap& map, int row, int column,
                                          Mbarrier& barrier) {
  static_assert(kRows % (8 * kCluster) == 0);
  const int first = kCluster > 1 ? cluster_rank() * (kRows / kCluster) : 0;
#pragma unroll
  for (int i = 0; i < tile.kPanels; ++i) {
    u8* panel = tile.bytes() + i * kRows * kSwizzleBytes;
    if constexpr (kCluster > 1) {
      tensor_multicast(panel + first * kSwizzleBytes, map, column, row + first, barrier,
                       (1 << kCluster) - 1);
    } else {
      tensor_load(panel, map, column, row, barrier);
    }
    column += tile.kPanelColumns;
  }
}

}  // namespace hone
