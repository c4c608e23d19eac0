// How TriMul's packed weights lie, and how they reach shared memory. The plan includes this too.
#pragma once

#include "common/layout.hpp"

namespace hone::trimul_op {

/// An fp16 matrix of weights, packed in the order that a kernel multiplies by it. A chunk is
/// `chunk_rows` rows; a k-tile is 64 columns of a chunk, stored just as it lies in shared memory.
struct WeightStream {
  int chunks;
  int chunk_rows;
  int k;                  ///< Columns. Zeros fill the last k-tile of each chunk.
  int max_stages;         ///< The most that the ring in shared memory may have.
  int stage_k_tiles = 1;  ///< K-tiles that are loaded together. It divides k_tiles_per_chunk().
  /// With 2, each operand is an fp16 value plus an fp16 remainder. A chunk then has three terms:
  /// high times low, low times high, and high times high, where the second factor is the weight.
  int parts = 1;

  constexpr int rows() const { return chunks * chunk_rows; }
  constexpr int steps() const { return pieces(k, kStepK); }
  constexpr int terms() const { return 2 * parts - 1; }
  constexpr int left_part(int term) const { return term == 1 ? 1 : 0; }
  constexpr int weight_part(int term) const { return term == 0 ? parts - 1 : 0; }
  constexpr int k_tiles_per_term() const { return pieces(k, kTileK); }
  constexpr int k_tiles_per_chunk() const { return terms() * k_tiles_per_term(); }
  constexpr int k_tiles() const { return chunks * k_tiles_per_chunk(); }
  constexpr int k_tile_bytes() const { return chunk_rows * kSwizzleBytes; }
  constexpr int chunk_bytes() const { return k_tiles_per_chunk() * k_tile_bytes(); }
  constexpr int bytes() const { return chunks * chunk_bytes(); }

  constexpr int stage_bytes() const { return stage_k_tiles * k_tile_bytes(); }
  constexpr int loads() const { return k_tiles() / stage_k_tiles; }

  /// All of it fits in shared memory, and is loaded only once.
  constexpr bool resident() const { return loads() <= max_stages; }
  constexpr int stages() const { return resident() ? loads() : max_stages; }
  constexpr int ring_bytes() const { return stages() * stage_bytes(); }
  constexpr int barrier_bytes() const { return 2 * stages() * kMbarrierBytes; }
};

/// The newest instructions that a kernel uses. Each level includes those before it.
enum class Pipeline { cp_async, tma, wgmma };

}  // namespace hone::trimul_op
