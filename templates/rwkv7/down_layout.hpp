// What the down projection's plan and kernels must agree on. Both include this file.
#pragma once

#include "common/pieces.hpp"

namespace hone::rwkv7_op {

/// The inputs that a warp of the kernel for single rows lists at a time.
constexpr int kChunk = 256;

/// What a warp of the union kernel multiplies at a time: rows, places of the depth, and columns.
constexpr int kBand = 8;
constexpr int kUnionSpan = 32;
constexpr int kWarpColumns = 64;

/// What is noted of a row before cuBLAS, and how much of one a block finishes after it.
constexpr int kScaledRowBytes = 8;
constexpr int kDenseBlockColumns = 512;

/// A block's shared memory starts with this, for the sums that the others of its cluster send.
constexpr int inbox_bytes(int rows, int columns, int cluster) {
  return cluster > 1 ? 16 + 4 * rows * columns : 0;
}

/// After that come each warp's sums, and in the kernel for single rows its list too.
constexpr int union_warp_bytes(int bands) { return 4 * kBand * bands * kWarpColumns; }
constexpr int rows_warp_bytes(int columns) { return 8 * kChunk + 4 * columns; }

}  // namespace hone::rwkv7_op
