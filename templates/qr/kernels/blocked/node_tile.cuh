// A thread's part of a node of a TSQR's tree, in registers.
//
// Constants: REAL; WIDTH, the panel's columns rounded up to a power of two.
#pragma once

#include "qr/kernels/blocked/tree_node.cuh"

namespace hone::qr_op {

/// kColumnLanes neighbouring lanes share a row, and take turns along it. A thread has kRows rows,
/// which are kRowStep apart. A set of them is a word with a bit for each.
template <int kRows, int kRowStep, int kColumnLanes>
struct NodeTile {
  static constexpr int kColumns = WIDTH / kColumnLanes;

  /// A lane's part of a row, which moves as vectors.
  struct alignas(kColumns * sizeof(Real) < 16 ? kColumns * sizeof(Real) : 16) Part {
    Real slots[kColumns];
  };

  /// A whole row, in shared memory.
  struct Row {
    Part parts[kColumnLanes];

    __device__ __forceinline__ Real& operator[](u32 column) {
      return parts[column % kColumnLanes].slots[column / kColumnLanes];
    }
  };

  Part rows[kRows];

  __device__ __forceinline__ static int column_lane() { return lane_id() % kColumnLanes; }
  __device__ __forceinline__ static int column(int c) { return c * kColumnLanes + column_lane(); }
  __device__ __forceinline__ static bool has(u32 set, int r) { return (set & 1U << r) != 0; }

  /// Those that are among `count` rows from the thread's first.
  __device__ __forceinline__ static u32 rows_among(int count) {
    return static_cast<u32>((u64{1} << min(pieces(max(count, 0), kRowStep), kRows)) - 1);
  }

  /// The value in one of the lanes that share this one's rows.
  __device__ __forceinline__ static Real from_lane(int lane, Real value) {
    if constexpr (kColumnLanes == 1) return value;
    return __shfl_sync(kAllLanes, value, lane, kColumnLanes);
  }

  /// `in` starts at the thread's first row. What is not read becomes zero.
  template <class T>
  __device__ __forceinline__ void load(Matrix<T> in, u32 set, int width) {
    for_each_slot(in, set, width, [&](int r, int c, const Real* source, bool exists) {
      rows[r].slots[c] = exists ? *source : 0;
    });
  }

  __device__ __forceinline__ void store(Matrix<Real> out, u32 set, int width) const {
    for_each_slot(out, set, width, [&](int r, int c, Real* target, bool exists) {
      if (exists) *target = rows[r].slots[c];
    });
  }

 private:
  template <class T, class Visit>
  __device__ __forceinline__ static void for_each_slot(Matrix<T> matrix, u32 set, int width,
                                                       Visit visit) {
    T* row = &matrix(0, column_lane());
#pragma unroll
    for (int r = 0; r < kRows; ++r, row += kRowStep * matrix.row_stride) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
        visit(r, c, row + matrix.column_stride * c * kColumnLanes,
              has(set, r) && column(c) < width);
    }
  }
};

/// A square over a whole block, so that all its loads are in flight together. Thread i has elements
/// of column i % WIDTH.
template <int kThreads>
class BlockSquare {
 public:
  BlockSquare() = default;

  /// Beyond `width` it has zeros.
  __device__ __forceinline__ BlockSquare(Matrix<const Real> in, int width) : width_(width) {
    tile_.load(in.from(first_row(), 0), Tile::rows_among(width - first_row()), width);
  }

  __device__ __forceinline__ void store(Matrix<Real> out) const {
    tile_.store(out.from(first_row(), 0), Tile::rows_among(width_ - first_row()), width_);
  }

  /// Calls visit(row, element, those of `others`). Some threads have rows past a small WIDTH.
  template <class Visit, class... Others>
  __device__ __forceinline__ void for_each(Visit visit, Others&... others) {
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      visit(first_row() + r * kRowStep, tile_.rows[r].slots[0], others.tile_.rows[r].slots[0]...);
  }

 private:
  static constexpr int kRowStep = kThreads / WIDTH;
  static constexpr int kRows = pieces(WIDTH, kRowStep);

  using Tile = NodeTile<kRows, kRowStep, WIDTH>;

  __device__ __forceinline__ static int first_row() { return thread_id() / WIDTH; }

  Tile tile_;
  int width_ = 0;
};

}  // namespace hone::qr_op
