// What a projection's plan and kernels must agree on. Both include this file.
#pragma once

#include "common/layout.hpp"

namespace hone::rwkv7_op {

/// The inputs that a warp of the kernel for single rows lists at a time.
constexpr int kChunk = 256;

/// What a warp of the union kernel multiplies at a time: rows, k indices, and columns.
constexpr int kBand = 8;
constexpr int kMostBands = 4;
constexpr int kUnionSpan = 32;
constexpr int kWarpColumns = 64;

/// What is noted of a row before cuBLAS, and how much of one a block finishes after it.
constexpr int kScaledRowBytes = 8;
constexpr int kDenseBlockColumns = 512;

/// After SplitK's inbox come each warp's accumulators, and for single rows its list too.
constexpr int union_warp_bytes(int bands) { return 4 * kBand * bands * kWarpColumns; }
constexpr int rows_warp_bytes(int columns) { return 8 * kChunk + 4 * columns; }

/// The rows of a block of the streaming kernel, and a warpgroup's weights of a k-tile.
constexpr int kMostStreamRows = 64;
constexpr int kStreamTileBytes = kWarpgroupRows * kSwizzleBytes;

/// Those that the activations of a k-tile fill. TF32 takes two.
constexpr int part_tiles(bool has_two_parts, bool is_f16) {
  return !has_two_parts ? 1 : is_f16 ? 3 : 2;
}

/// The streaming kernel's shared memory: the stages, two buffers of parts, and the barriers.
struct StreamLayout {
  int rows;
  int columns;
  int stages;
  int cluster;
  int input_bytes;
  int tiles_of_parts;

  constexpr int stage_bytes() const {
    return columns * kSwizzleBytes + rows * kTileK * input_bytes;
  }
  constexpr int parts(int buffer) const {
    return stages * stage_bytes() + buffer * tiles_of_parts * rows * kSwizzleBytes;
  }
  constexpr int barriers() const {
    const int inbox = inbox_bytes(rows, columns, cluster);
    return parts(2) > inbox ? parts(2) : inbox;
  }
  constexpr int bytes() const { return barriers() + (stages + 2) * kMbarrierBytes; }
};

}  // namespace hone::rwkv7_op
