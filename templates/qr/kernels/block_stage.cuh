// Moves a block's matrix between global memory and its registers, through shared memory. It is
// TinyStage for a group of several warps.
#pragma once

#include "qr/kernels/tiny_stage.cuh"

namespace hone::qr_op {

class BlockStage {
 public:
  static constexpr int kMatrices = 1;

  __device__ __forceinline__ BlockStage(int matrix, int /*count*/) : matrix_(matrix) {}

  __device__ __forceinline__ void load(TinyMatrix& matrix, const TinyBatch<const Real>& in) const {
    walk(in, [](Real& staged, const Real* global, bool exists) {
      fetch_or_zero(&staged, global, exists);
    });
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    TinyMatrix::for_each_slot([&](int r, int c) { matrix.slots[r][c] = own(r, c); });
  }

  /// Slot (r, c) gets element(r, c).
  template <class Element>
  __device__ __forceinline__ void store(const TinyBatch<Real>& out, Element element) const {
    TinyMatrix::for_each_slot([&](int r, int c) { own(r, c) = element(r, c); });
    __syncthreads();
    walk(out, [](Real staged, Real* global, bool exists) {
      if (exists) *global = staged;
    });
    __syncthreads();
  }

 private:
  static constexpr BlockStageLayout kLayout{
      {ROW_LANES, HELD_ROWS}, {COLUMN_LANES, HELD_COLUMNS}, COLUMN_MAJOR != 0};
  static constexpr int kLines = kLayout.lines;
  static constexpr int kLength = kLayout.length;

  using Lines = Real[kLines][kLayout.pitch];

  __device__ __forceinline__ Real& own(int r, int c) const {
    const int row = TinyMatrix::row(r);
    const int column = TinyMatrix::column(c);
    return lines_[COLUMN_MAJOR != 0 ? column : row][COLUMN_MAJOR != 0 ? row : column];
  }

  /// The block walks as a box of threads, whose sides are powers of two.
  template <class T, class Visit>
  __device__ __forceinline__ void walk(const TinyBatch<T>& batch, Visit visit) const {
    constexpr int kAlong = lanes_for(kLength, 32);
    constexpr int kAcross = TinyMatrix::kLanes / kAlong;
    const int lines = COLUMN_MAJOR != 0 ? batch.columns : batch.rows;
    const int length = COLUMN_MAJOR != 0 ? batch.rows : batch.columns;
#pragma unroll 4
    for (int line = thread_id() / kAlong; line < kLines; line += kAcross) {
      T* const start = batch.data + matrix_ * batch.stride + line * batch.leading;
#pragma unroll
      for (int first = 0; first < kLength; first += kAlong) {
        const int along = first + thread_id() % kAlong;
        if (along < kLength)
          visit(lines_[line][along], start + along, line < lines && along < length);
      }
    }
  }

  int matrix_;
  Lines& lines_ = dynamic_shared_as<Lines>();
};

}  // namespace hone::qr_op
