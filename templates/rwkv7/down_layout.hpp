// What the down projection's plan and kernels must agree on. Both include this file.
#pragma once

#include "common/pieces.hpp"

namespace hone::rwkv7_op {

/// Of the kernel that sums a row's own non-zeros.
constexpr int kRowThreads = 256;

/// The inputs that a warp of that kernel lists at a time.
constexpr int kChunk = 256;

/// What a warp of the union kernel multiplies at a time: rows, entries of its list, and columns.
constexpr int kBand = 8;
constexpr int kUnionSpan = 32;
constexpr int kWarpColumns = 64;

/// A block's shared memory starts with this, for the sums that the others of its cluster send.
constexpr int inbox_bytes(int rows, int columns, int cluster) {
  return cluster > 1 ? 16 + 4 * rows * columns : 0;
}

/// After that, the kernel for single rows has each warp's list and each warp's sums.
constexpr int rows_shared_bytes(int columns) {
  return kRowThreads / 32 * (8 * kChunk + 4 * columns);
}

/// Of the union kernel's list, which a block makes in one go.
constexpr int kPlacesForEachThread = 4;
constexpr int union_tally_bytes(int warps) { return 4 * warps * 33; }

/// The places of the depth that each split of the union kernel takes.
constexpr int union_places(int depth, int splits) {
  return pieces(depth, splits * kUnionSpan) * kUnionSpan;
}

}  // namespace hone::rwkv7_op
