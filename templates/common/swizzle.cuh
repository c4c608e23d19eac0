// Tiles in shared memory whose rows are 64 values of 16 bits. The 16-byte units of each row are
// permuted by the row's number, so that neither a row nor a column meets a bank twice. This is the
// layout that TMA and wgmma call the 128-byte swizzle; a tile starts at a multiple of 1024 bytes.
#pragma once

#include "common/slab_stream.hpp"
#include "common/types.cuh"

namespace hone {

constexpr int kUnitBytes = 16;
constexpr int kUnitsPerRow = kSlabRowBytes / kUnitBytes;

/// Where unit `unit` of row `row` lies in its tile.
__device__ __forceinline__ int swizzled(int row, int unit) {
  return row * kSlabRowBytes + (unit ^ (row & 7)) * kUnitBytes;
}

}  // namespace hone
