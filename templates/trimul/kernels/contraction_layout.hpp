// The sizes that the contraction's plan and its kernel must agree on.
#pragma once

#include "common/layout.hpp"

namespace hone::trimul_op {

/// The shared memory of an sm_90 block, less some room for barriers.
constexpr int kTileMemoryBytes = 226 << 10;
constexpr int kBarrierMemoryBytes = 1 << 10;
/// 64 rows of a shared tile.
constexpr int kSlotBytes = kWarpgroupRows * kSwizzleBytes;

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

}  // namespace hone::trimul_op
