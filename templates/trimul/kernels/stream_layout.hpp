// The sizes that TriMul's warp-specialised kernels and their plans must agree on.
#pragma once

#include "common/layout.hpp"

namespace hone::trimul_op {

/// The shared memory of an sm_90 block, less some room for barriers.
constexpr int kTileMemoryBytes = 226 << 10;
constexpr int kBarrierMemoryBytes = 1 << 10;
/// 64 rows of a shared tile.
constexpr int kSlotBytes = kWarpgroupRows * kSwizzleBytes;

/// The kernels take this many channels at a time. It is also the rows of a chunk of weights.
constexpr int kPanel = 64;
/// The front multiplies by two chunks at once, which make one panel of a or b.
constexpr int kFrontRows = 2 * kPanel;

/// Kernels add this to each element of a normalised row, which otherwise sums to zero. A product
/// with such a row then also has the sum of the other operand in it, which can carry a bias.
constexpr float kNormOffset = 0.25F;

constexpr int kContractionConsumers = 2;
constexpr int kContractionRows = kContractionConsumers * kWarpgroupRows;
constexpr int kContractionColumns = 256;

/// A product's ring takes all the shared memory that its staging tiles leave.
struct ProductLayout {
  int consumers;
  int columns;
  int staging_tiles;

  constexpr int stage_bytes() const { return consumers * kSlotBytes + columns * kSwizzleBytes; }
  constexpr int stages() const {
    return (kTileMemoryBytes - consumers * staging_tiles * kSlotBytes) / stage_bytes();
  }
};

/// The shared memory of a kernel that streams pairs. The slots for its input get what the rest
/// leaves.
struct StreamLayout {
  int consumers;
  int weight_stages;
  int weight_columns;
  int staging_tiles;
  int held_bytes = 0;   ///< For each consumer.
  int table_bytes = 0;  ///< Of biases and the like.

  constexpr int slots() const {
    constexpr int kMostSlots = 12;
    const int for_each =
        (kTileMemoryBytes - weight_stages * weight_columns * kPanel * 2 - table_bytes) / consumers;
    const int slots = (for_each - held_bytes) / kSlotBytes - staging_tiles;
    return slots < kMostSlots ? slots : kMostSlots;
  }
};

}  // namespace hone::trimul_op
