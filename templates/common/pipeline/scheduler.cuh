// Which block works on which tile of a matrix, and when.
#pragma once

#include "common/thread.cuh"

namespace hone {

/// The tile with a given number, among `rows` by `columns` of them. The order takes `group` rows
/// at a time, column by column, so that tiles which run together share what they read in L2.
struct GroupedTile {
  u32 row;
  u32 column;

  __device__ __forceinline__ GroupedTile(u32 number, u32 rows, u32 columns, u32 group) {
    const u32 first = number / (group * columns) * group;
    const u32 members = min(group, rows - first);
    row = first + (number - first * columns) % members;
    column = (number - first * columns) / members;
  }
};

/// Deals the tiles of an m by n matrix out to a persistent grid, in groups of kGroup rows of them.
/// The blocks of a cluster get tiles that lie one above the other, and as many as each other. So a
/// block's tile may lie wholly below the matrix.
template <int kTileRows, int kTileColumns, int kGroup, int kCluster = 1>
struct PersistentScheduler {
  static_assert(kGroup % kCluster == 0);

  int m;
  int n;

  /// Calls visit(row, column) with the first element of each of this block's tiles.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(Visit visit) const {
    const u32 rows = pieces(m, kCluster * kTileRows);
    const u32 columns = pieces(n, kTileColumns);
#pragma unroll 1
    for (u32 i = blockIdx.x / kCluster; i < rows * columns; i += gridDim.x / kCluster) {
      const GroupedTile tile(i, rows, columns, kGroup / kCluster);
      visit(static_cast<int>((tile.row * kCluster + blockIdx.x % kCluster) * kTileRows),
            static_cast<int>(tile.column * kTileColumns));
    }
  }
};

}  // namespace hone
