// Included by both plans and kernels, so it includes no library.
#pragma once

#include "common/pieces.hpp"

namespace hone {

constexpr int kWarpgroupThreads = 128;  ///< A group is the four warps that share a wgmma.
constexpr int kWarpgroupRows = 64;
constexpr int kWarpRows = 16;
constexpr int kStepDepth = 16;  ///< The columns that one tensor-core instruction sums over.
constexpr int kSlabDepth = 64;
constexpr int kSlabRowBytes = 2 * kSlabDepth;
constexpr int kMbarrierBytes = 8;

/// An fp16 matrix of weights, packed in the order that a kernel multiplies by it. A chunk is
/// `chunk_rows` rows; a slab is 64 columns of a chunk, stored just as it lies in shared memory.
struct SlabStream {
  int chunks;
  int chunk_rows;
  int depth;            ///< Columns. Zeros fill the last slab of each chunk.
  int max_stages;       ///< The most that the ring in shared memory may have.
  int stage_slabs = 1;  ///< Slabs that are loaded together. It divides slabs_per_chunk().
  /// With 2, each operand is an fp16 value plus an fp16 remainder. A chunk then has three terms:
  /// high times low, low times high, and high times high, where the second factor is the weight.
  int parts = 1;

  constexpr int rows() const { return chunks * chunk_rows; }
  constexpr int steps() const { return pieces(depth, kStepDepth); }
  constexpr int terms() const { return 2 * parts - 1; }
  constexpr int left_part(int term) const { return term == 1 ? 1 : 0; }
  constexpr int weight_part(int term) const { return term == 0 ? parts - 1 : 0; }
  constexpr int slabs_per_term() const { return pieces(depth, kSlabDepth); }
  constexpr int slabs_per_chunk() const { return terms() * slabs_per_term(); }
  constexpr int slabs() const { return chunks * slabs_per_chunk(); }
  constexpr int slab_bytes() const { return chunk_rows * kSlabRowBytes; }
  constexpr int chunk_bytes() const { return slabs_per_chunk() * slab_bytes(); }
  constexpr int bytes() const { return chunks * chunk_bytes(); }

  constexpr int stage_bytes() const { return stage_slabs * slab_bytes(); }
  constexpr int loads() const { return slabs() / stage_slabs; }

  /// All of it fits in shared memory, and is loaded only once.
  constexpr bool resident() const { return loads() <= max_stages; }
  constexpr int stages() const { return resident() ? loads() : max_stages; }
  constexpr int ring_bytes() const { return stages() * stage_bytes(); }
  constexpr int barrier_bytes() const { return 2 * stages() * kMbarrierBytes; }
};

/// The newest instructions that a kernel uses. Each level includes those before it.
enum class Pipeline { cp_async, tma, wgmma };

}  // namespace hone
