// What the kernels for products share: their work, and moves of tiles that have any alignment.
#pragma once

#include "common/pipeline/scheduler.cuh"
#include "qr/kernels/blocked/product_layout.hpp"
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// The elements of a k-tile.
constexpr int kDepth = 128 / sizeof(Real);

/// One tile of one matrix of c, over one part of K.
struct Job {
  int matrix;
  int part;
  int row;
  int column;
  int first_k;
  int depth;
};

/// c is [m, n], and each part of K has `part_k` of its `k` indices.
template <int kTileM, int kTileN>
struct Jobs {
  static constexpr int kGroupRows = 2048;

  int m;
  int n;
  int k;
  int part_k;

  __device__ __forceinline__ u32 of_each_matrix() const {
    return pieces(m, kTileM) * pieces(n, kTileN) * pieces(k, part_k);
  }

  __device__ __forceinline__ Job operator[](u32 number) const {
    const u32 rows = pieces(m, kTileM);
    const u32 columns = pieces(n, kTileN);
    const GroupedTile tile(number % (rows * columns), rows, columns, kGroupRows / kTileM);
    const int part = static_cast<int>(number / (rows * columns) % pieces(k, part_k));
    return {static_cast<int>(number / of_each_matrix()),
            part,
            static_cast<int>(tile.row * kTileM),
            static_cast<int>(tile.column * kTileN),
            part * part_k,
            min(part_k, k - part * part_k)};
  }
};

/// An operand in global memory, from a tile's first row or column and a part's first k index on.
template <Major kMajor>
struct Source {
  const Real* start;
  i64 leading;
  int extent;  ///< Along M or N.

  __device__ __forceinline__ Source(const Real* matrix, i64 line_stride, int first, int size, int k)
      : start(matrix + (kMajor == Major::k ? first * line_stride + k : k * line_stride + first)),
        leading(line_stride),
        extent(size - first) {}
};

/// A k-tile of an operand, laid out as in global memory. Its padding spreads a fragment over the
/// banks.
template <int kExtent, Major kMajor>
struct OperandTile {
  static constexpr bool kAlongK = kMajor == Major::k;
  static constexpr int kLines = kAlongK ? kExtent : kDepth;
  static constexpr int kLength = kAlongK ? kDepth : kExtent;

  alignas(16) Real lines[kLines][kLength + (kAlongK ? 4 : 32 / sizeof(Real))];

  __device__ __forceinline__ Real operator()(int index, int k) const {
    return kAlongK ? lines[index][k] : lines[k][index];
  }

  /// The block's first kThreads threads start to copy the k indices from `k` on, with zeros past
  /// `end_k` and past the extent.
  template <int kThreads>
  __device__ __forceinline__ void fetch(const Source<kMajor>& source, int k, int end_k) {
    const Real* const start = source.start + (kAlongK ? k : k * source.leading);
    const int count = kAlongK ? source.extent : end_k - k;
    const int length = min(kAlongK ? end_k - k : source.extent, kLength);
    if (reinterpret_cast<u64>(start) % 16 == 0 && (source.leading | length) % Vector::kCount == 0) {
      constexpr int kAcross = kLength / Vector::kCount;
      const int along = thread_id() % kAcross * Vector::kCount;
      int line = thread_id() / kAcross;
      const Real* from = start + line * source.leading + along;
#pragma unroll
      for (int i = 0; i < kLines * kAcross / kThreads; ++i) {
        copy_async_or_zero(reinterpret_cast<uint4*>(&lines[line][along]),
                           reinterpret_cast<const uint4*>(from), line < count && along < length);
        line += kThreads / kAcross;
        from += kThreads / kAcross * source.leading;
      }
      return;
    }
#pragma unroll 2
    for (u32 i = threadIdx.x; i < kLines * kLength; i += kThreads) {
      const int line = static_cast<int>(i / kLength);
      const int along = static_cast<int>(i % kLength);
      fetch_or_zero(&lines[line][along], start + line * source.leading + along,
                    line < count && along < length);
    }
  }
};

/// Moves a warp's 16x8 accumulators, of which `rows` and `columns` exist, from `c` or to it.
template <bool kStores, int kDown, int kOctets>
__device__ __forceinline__ void move_totals(Real (&totals)[kDown][kOctets][4], Matrix<Real> c,
                                            int rows, int columns) {
  struct alignas(2 * sizeof(Real)) Pair {
    Real first;
    Real second;
  };
  const auto move = [](auto& held, auto& stored) {
    if constexpr (kStores) {
      stored = held;
    } else {
      held = stored;
    }
  };
  const bool is_in_pairs = c.column_stride == 1 && c.row_stride % 2 == 0 &&
                           (columns >= 8 * kOctets || columns % 2 == 0) &&
                           reinterpret_cast<u64>(c.data) % sizeof(Pair) == 0;
  const int first = lane_id() % 4 * 2;
#pragma unroll
  for (int line = 0; line < 2 * kDown; ++line) {
    const int row = 8 * line + lane_id() / 4;
    const auto total = [&](int octet, int i) -> Real& {
      return totals[line / 2][octet][line % 2 * 2 + i];
    };
    if (row >= rows) continue;
    Real* element = &c(row, first);
    if (is_in_pairs) {
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        Pair pair{total(octet, 0), total(octet, 1)};
        if (8 * octet + first < columns) move(pair, *reinterpret_cast<Pair*>(element + 8 * octet));
        total(octet, 0) = pair.first;
        total(octet, 1) = pair.second;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 2 * kOctets; ++i) {
        if (i / 2 * 8 + i % 2 < columns - first) move(total(i / 2, i % 2), *element);
        element += (i % 2 == 0 ? 1 : 7) * c.column_stride;
      }
    }
  }
}

}  // namespace hone::qr_op
