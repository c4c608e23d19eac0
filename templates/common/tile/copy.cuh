// TMA's loads of shared tiles from a row-major matrix. One thread calls each.
//
// The matrix's tensor map has the 128-byte swizzle, and a box that is one panel wide. What lies
// outside the matrix arrives as zeros, and counts at the barrier all the same.
#pragma once

#include "common/tile/shared_tile.cuh"

namespace hone {

/// One matrix of the batch that a three-dimensional tensor map describes.
template <Eviction kEviction = Eviction::normal>
struct BatchMember {
  const TensorMap& map;
  int index;
};

// With these, what follows takes a BatchMember as it does a matrix's own map.

template <Eviction kEviction>
__device__ __forceinline__ void tensor_load(void* shared, BatchMember<kEviction> matrix, int x,
                                            int y, Mbarrier& barrier) {
  tensor_load<kEviction>(shared, matrix.map, x, y, matrix.index, barrier);
}

template <Eviction kEviction>
__device__ __forceinline__ void tensor_multicast(void* shared, BatchMember<kEviction> matrix, int x,
                                                 int y, Mbarrier& barrier, u16 blocks) {
  tensor_multicast<kEviction>(shared, matrix.map, x, y, matrix.index, barrier, blocks);
}

template <Eviction kEviction>
__device__ __forceinline__ void tensor_store(BatchMember<kEviction> matrix, int x, int y,
                                             const void* shared) {
  tensor_store<kEviction>(matrix.map, x, y, matrix.index, shared);
}

/// Loads the tile that starts at (row, column). With kCluster blocks, each calls this for the same
/// tile, reads a share of its rows, and multicasts those to all. The box has kRows / kCluster rows.
template <int kCluster = 1, class T, int kRows, int kColumns, class Matrix>
__device__ __forceinline__ void load_tile(SharedTile<T, kRows, kColumns>& tile,
                                          const Matrix& matrix, int row, int column,
                                          Mbarrier& barrier) {
  static_assert(kRows % (8 * kCluster) == 0);
  const int first = kCluster > 1 ? cluster_rank() * (kRows / kCluster) : 0;
#pragma unroll
  for (int i = 0; i < tile.kPanels; ++i) {
    u8* panel = tile.bytes() + i * kRows * kSwizzleBytes;
    if constexpr (kCluster > 1) {
      tensor_multicast(panel + first * kSwizzleBytes, matrix, column, row + first, barrier,
                       (1 << kCluster) - 1);
    } else {
      tensor_load(panel, matrix, column, row, barrier);
    }
    column += tile.kPanelColumns;
  }
}

}  // namespace hone
