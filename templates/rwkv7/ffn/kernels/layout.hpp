// What a projection's plan and kernels must agree on. Both include this file.
#pragma once

#include "common/slab_stream.hpp"

namespace hone::rwkv7_op {

/// The inputs that a warp of the kernel for single rows lists at a time.
constexpr int kChunk = 256;

/// What a warp of the union kernel multiplies at a time: rows, places of the depth, and columns.
constexpr int kBand = 8;
constexpr int kMostBands = 4;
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

/// The rows of a block of the streaming kernel, and a group's weights at 64 places.
constexpr int kMostStreamRows = 64;
constexpr int kStreamTileBytes = kWarpgroupRows * kSlabRowBytes;

/// Those that the activations at 64 places fill. TF32 takes two.
constexpr int part_slabs(bool has_two_parts, bool is_f16) {
  return !has_two_parts ? 1 : is_f16 ? 3 : 2;
}

/// The streaming kernel's shared memory: the stages, two buffers of parts, and the barriers.
struct StreamLayout {
  int rows;
  int columns;
  int stages;
  int cluster;
  int input_bytes;
  int slabs_of_parts;

  constexpr int stage_bytes() const {
    return columns * kSlabRowBytes + rows * kSlabDepth * input_bytes;
  }
  constexpr int parts(int buffer) const {
    return stages * stage_bytes() + buffer * slabs_of_parts * rows * kSlabRowBytes;
  }
  constexpr int barriers() const {
    const int inbox = inbox_bytes(rows, columns, cluster);
    return parts(2) > inbox ? parts(2) : inbox;
  }
  constexpr int bytes() const { return barriers() + (stages + 2) * kMbarrierBytes; }
};

}  // namespace hone::rwkv7_op
