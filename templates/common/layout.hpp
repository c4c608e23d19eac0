// Sizes that plans and kernels share. Both include this file, so it includes nothing.
#pragma once

namespace hone {

constexpr int kWarpgroupThreads = 128;
constexpr int kWarpgroupRows = 64;  ///< The M of a wgmma.
constexpr int kWarpRows = 16;
constexpr int kStepK = 16;  ///< A step is the K of one tensor-core instruction on 16-bit values.
constexpr int kTileK = 64;  ///< A k-tile is the K that fills the span of the swizzle.
constexpr int kStepsPerKTile = kTileK / kStepK;
constexpr int kSwizzleBytes = 128;
constexpr int kMbarrierBytes = 8;

/// How many of `piece` cover `length`.
constexpr int pieces(int length, int piece) { return (length + piece - 1) / piece; }

/// The shared memory in which SplitK receives from the other blocks of a cluster.
constexpr int inbox_bytes(int rows, int columns, int cluster) {
  return cluster > 1 ? 16 + 4 * rows * columns : 0;
}

}  // namespace hone
