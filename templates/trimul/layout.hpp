// Sizes and offsets that TriMul's plan and its kernels must agree on. Both include this file.
//
// The pairs (i, j) of one sample are padded to a square whose side is a multiple of 16, and are
// numbered row by row. A tile is 64 such pairs, and a plane is one channel of all of them.
#pragma once

#include "common/slab_stream.hpp"

namespace hone::trimul_op {

constexpr float kEpsilon = 1e-5F;

/// Padding to a warp's rows keeps each warp within one row of the square.
constexpr int padded_side(int n) { return pieces(n, kWarpRows) * kWarpRows; }

/// The planes hold a and b scaled to at most this, and t divided by n. So no weights can make t
/// overflow fp16, and typical values stay far above its subnormals.
constexpr float kPlaneBound = 128;

constexpr int kPackThreads = 256;
constexpr int kMaskParts = 128;  ///< Blocks that share the search for the mask's largest value.

/// The front's chunks are those of a, then those of b, then those of the output gate. In a chunk
/// of a or b, 8 rows of the projection alternate with the 8 rows of their gates, so that a value
/// and its gate end up in the same thread.
struct FrontLayout {
  int dim;
  int hidden;
  int chunk_rows;
  int max_stages = 0;
  int groups = 0;
  int stage_slabs = 1;

  constexpr int chunk_channels() const { return chunk_rows / 2; }
  constexpr int side_chunks() const { return pieces(hidden, chunk_channels()); }
  constexpr int gate_chunks() const { return pieces(hidden, chunk_rows); }
  constexpr SlabStream stream() const {
    return {2 * side_chunks() + gate_chunks(), chunk_rows, dim, max_stages, stage_slabs};
  }

  // Shared memory: the ring, two staging tiles for each group, the biases, the ring's barriers.
  constexpr int staging_bytes() const { return chunk_channels() * kSlabRowBytes; }
  constexpr int staging_offset() const { return stream().ring_bytes(); }
  constexpr int bias_offset() const { return staging_offset() + groups * 2 * staging_bytes(); }
  constexpr int barrier_offset() const { return bias_offset() + stream().rows() * 4; }
  constexpr int shared_bytes() const { return barrier_offset() + stream().barrier_bytes(); }
};

struct BackLayout {
  int dim;
  int hidden;
  int chunk_rows;
  int max_stages = 0;
  int groups = 0;

  constexpr SlabStream stream() const {
    return {pieces(dim, chunk_rows), chunk_rows, hidden, max_stages};
  }
  constexpr int padded_hidden() const { return stream().steps() * kStepDepth; }

  // Shared memory: the ring, a tile of t for each group, three floats for each channel, the
  // ring's barriers, a barrier for each tile.
  constexpr int tile_bytes() const { return padded_hidden() * kSlabRowBytes; }
  constexpr int tile_offset() const { return stream().ring_bytes(); }
  constexpr int table_offset() const { return tile_offset() + groups * tile_bytes(); }
  constexpr int barrier_offset() const { return table_offset() + 3 * padded_hidden() * 4; }
  constexpr int tile_barrier_offset() const { return barrier_offset() + stream().barrier_bytes(); }
  constexpr int shared_bytes() const { return tile_barrier_offset() + groups * kMbarrierBytes; }
};

/// What the pack kernel learns of the ranges of a and b.
struct Ranges {
  static constexpr int kMaxHidden = 256;

  float mask[kMaskParts];      ///< The largest |mask| in each part.
  float bound[2][kMaxHidden];  ///< No unmasked value of a channel of a, or of b, is larger.
};

}  // namespace hone::trimul_op
