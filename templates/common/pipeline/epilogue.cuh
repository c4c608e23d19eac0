// A warpgroup's way out to global memory: through two shared tiles, so that it fills one while TMA
// stores the other.
#pragma once

#include "common/tile/copy.cuh"
#include "common/tile/register_tile.cuh"

namespace hone {

template <class Tile>
class StagedWriter {
 public:
  /// `tiles` are two of this warpgroup's own.
  __device__ __forceinline__ explicit StagedWriter(Tile* tiles) : memory_(tiles->bytes()) {}

  /// The one to fill.
  __device__ __forceinline__ Tile& tile() const { return Tile::at(memory_ + offset_); }

  /// Goes on to the other tile, and returns the one that was filled.
  __device__ __forceinline__ const Tile& swap() {
    const Tile& filled = tile();
    offset_ ^= int{sizeof(Tile)};
    return filled;
  }

  /// One thread calls store(tile), which starts TMA on what the warpgroup has filled. One barrier
  /// serves twice: after it this tile is whole, and the other one has been read.
  template <class Store>
  __device__ __forceinline__ void flush(int warpgroup, Store store) {
    const Tile& filled = swap();
    fence_shared_for_async();
    finish();
    sync_warpgroup(warpgroup);
    if (leads_warpgroup()) store(filled);
  }

  /// Call this last, since shared memory must outlive the stores that read it.
  __device__ __forceinline__ void finish() const {
    if (leads_warpgroup()) wait_for_store_reads<0>();
  }

 private:
  u8* memory_;
  int offset_ = 0;
};

/// Writes a warpgroup's accumulators to a row-major matrix of 16-bit floats, 64 columns at a time.
/// The matrix's tensor map has a box of 64 by 64 and the 128-byte swizzle.
template <class Half>
class Epilogue {
 public:
  using Tile = SharedTile<Half, kWarpgroupRows>;
  using Staging = Tile[2];

  __device__ __forceinline__ Epilogue(Staging& staging, int warpgroup)
      : writer_(staging), warpgroup_(warpgroup) {}

  /// Stores 64 by kColumns values from (row, column), but for those outside the matrix. The one in
  /// the position of acc[octet][i] is value(octet, i), which is where an activation is fused.
  template <int kColumns, class Matrix, class Value>
  __device__ __forceinline__ void store(const Matrix& matrix, int row, int column, Value value) {
    static_assert(kColumns % Tile::kPanelColumns == 0);
#pragma unroll
    for (int step = 0; step < kColumns / 16; ++step) {
      Fragment block;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const int octet = 2 * step + word / 2;
        block.words[word] = pack<Half>(value(octet, word % 2 * 2), value(octet, word % 2 * 2 + 1));
      }
      writer_.tile().store(thread_id() / 32 % 4, step % 4, block);
      if (step % 4 != 3) continue;
      writer_.flush(warpgroup_, [&](const Tile& tile) {
        tensor_store(matrix, column + step / 4 * Tile::kPanelColumns, row, &tile);
      });
    }
  }

  /// Call this after the last store().
  __device__ __forceinline__ void finish() const { writer_.finish(); }

 private:
  StagedWriter<Tile> writer_;
  int warpgroup_;
};

}  // namespace hone
