// Moves a warp's matrices between global memory and its groups' registers, through shared memory.
//
// On the global side the whole warp walks the matrices in memory order, so its accesses coalesce
// whatever the shape of a group. On the other side each lane touches just its own slots.
#pragma once

#include "qr/kernels/tiny_layout.hpp"
#include "qr/kernels/tiny_matrix.cuh"

namespace hone::qr_op {

/// Some matrices in global memory, laid out as COLUMN_MAJOR says.
template <class T>
struct TinyBatch {
  T* data;
  i64 leading;
  i64 stride;
  int rows;
  int columns;
};

/// The fewest lanes, a power of two, that cover `size`; or all that are `available`.
constexpr int lanes_for(int size, int available) {
  int lanes = 1;
  while (lanes < size && lanes < available) lanes *= 2;
  return lanes;
}

class TinyStage {
  static constexpr TinySide kRows{ROW_LANES, HELD_ROWS};
  static constexpr TinySide kColumns{COLUMN_LANES, HELD_COLUMNS};
  static constexpr TinyStageLayout kLayout{COLUMN_MAJOR != 0 ? kColumns : kRows,
                                           COLUMN_MAJOR != 0 ? kRows : kColumns};

 public:
  static constexpr int kMatrices = kLayout.matrices;

  /// The warp has the matrices from `first` on, of which `count` exist.
  __device__ __forceinline__ TinyStage(int first, int count) : first_(first), count_(count) {
    Real* const stage = reinterpret_cast<Real*>(dynamic_shared()) + thread_id() / 32 * kElements;
    own_ = stage + lane_id() / TinyMatrix::kLanes * kMatrixPitch +
           TinyMatrix::row_lane() * kRowPitch + TinyMatrix::column_lane() * kColumnPitch;
    walked_ = stage + z() * kMatrixPitch + y() * kLinePitch + x();
  }

  __device__ __forceinline__ void load(TinyMatrix& matrix, const TinyBatch<const Real>& in) const {
    // All loads are under way before the first is waited for.
    Real loaded[kMoves];
    walk(in, [&](const Move<const Real>& move) {
      loaded[move.number] = move.is_in_batch ? *move.global : 0;
    });
    walk(in, [&](const Move<const Real>& move) {
      if (move.is_in_stage) walked_[move.offset] = loaded[move.number];
    });
    __syncwarp();
    TinyMatrix::for_each_slot([&](int r, int c) { matrix.slots[r][c] = own(r, c); });
  }

  /// Slot (r, c) gets element(r, c).
  template <class Element>
  __device__ __forceinline__ void store(const TinyBatch<Real>& out, Element element) const {
    TinyMatrix::for_each_slot([&](int r, int c) { own(r, c) = element(r, c); });
    __syncwarp();
    Real staged[kMoves];
    walk(out, [&](const Move<Real>& move) {
      staged[move.number] = move.is_in_stage ? walked_[move.offset] : 0;
    });
    __syncwarp();
    walk(out, [&](const Move<Real>& move) {
      if (move.is_in_batch) *move.global = staged[move.number];
    });
  }

 private:
  static constexpr int kElements = kLayout.elements;
  static constexpr int kMatrixPitch = kLayout.matrix_pitch;
  static constexpr int kLinePitch = kLayout.line_pitch;
  static constexpr int kRowPitch = COLUMN_MAJOR != 0 ? 1 : kLinePitch;
  static constexpr int kColumnPitch = COLUMN_MAJOR != 0 ? kLinePitch : 1;
  static constexpr int kLines = kLayout.lines.size;
  static constexpr int kLength = kLayout.along.size;

  // The warp walks as a box of lanes: x along a line, y across lines and z across matrices. Its
  // sides are powers of two, so no index needs a division.
  static constexpr int kX = lanes_for(kLength, 32);
  static constexpr int kY = lanes_for(kLines, 32 / kX);
  static constexpr int kZ = 32 / kX / kY;
  static constexpr int kMoves =
      (kLength + kX - 1) / kX * ((kLines + kY - 1) / kY) * ((kMatrices + kZ - 1) / kZ);

  __device__ __forceinline__ static int x() { return lane_id() % kX; }
  __device__ __forceinline__ static int y() { return lane_id() / kX % kY; }
  __device__ __forceinline__ static int z() { return lane_id() / kX / kY; }

  /// A lane's element in one position of the box. The batch lies within the stage.
  template <class T>
  struct Move {
    int number;
    int offset;
    T* global;
    bool is_in_stage;
    bool is_in_batch;
  };

  __device__ __forceinline__ Real& own(int r, int c) const {
    return own_[r * ROW_LANES * kRowPitch + c * COLUMN_LANES * kColumnPitch];
  }

  template <class T, class Visit>
  __device__ __forceinline__ void walk(const TinyBatch<T>& batch, Visit visit) const {
    const int matrices = min(count_, kMatrices) - z();
    const int lines = (COLUMN_MAJOR != 0 ? batch.columns : batch.rows) - y();
    const int length = (COLUMN_MAJOR != 0 ? batch.rows : batch.columns) - x();
    T* corner = batch.data + (first_ + z()) * batch.stride + y() * batch.leading + x();
    int number = 0;
#pragma unroll
    for (int matrix = 0; matrix < kMatrices; matrix += kZ, corner += kZ * batch.stride) {
      T* global = corner;
#pragma unroll
      for (int line = 0; line < kLines; line += kY, global += kY * batch.leading) {
#pragma unroll
        for (int along = 0; along < kLength; along += kX) {
          visit(Move<T>{number++, matrix * kMatrixPitch + line * kLinePitch + along, global + along,
                        matrix + z() < kMatrices && line + y() < kLines && along + x() < kLength,
                        matrix < matrices && line < lines && along < length});
        }
      }
    }
  }

  int first_;
  int count_;
  Real* own_;     ///< The lane's first slot.
  Real* walked_;  ///< The lane's first element of a walk.
};

}  // namespace hone::qr_op
