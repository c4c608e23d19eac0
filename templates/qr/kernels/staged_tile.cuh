// A tile on its way between global memory and registers. In shared memory it keeps the matrix's
// layout, so that the global accesses are coalesced, with its lines swizzled against bank
// conflicts. These loops need no unrolling, which keeps the kernels small and quick to compile.
#pragma once

#include "qr/kernels/warp_tile.cuh"

namespace hone::qr_op {

struct alignas(16) StagedTile {
  float lines[kSide][kSide];

  __device__ __forceinline__ float& at(int row, int column) {
    return COLUMN_MAJOR ? lines[column][row ^ (column & 3) << 3]
                        : lines[row][column ^ (row & 6) << 2];
  }

  /// Starts copying. Zeros stand for what lies past `rows` or `columns`.
  __device__ __forceinline__ void fetch(Matrix<const float> corner, int rows, int columns) {
    for_each_line(corner, rows, columns,
                  [&](int row, int column, const float* element, bool is_inside) {
                    copy_async_or_zero(&at(row, column), element, is_inside);
                  });
  }

  /// Stores value(element, row, column).
  template <class Value>
  __device__ __forceinline__ void store(Matrix<float> corner, int rows, int columns, Value value) {
    for_each_line(corner, rows, columns, [&](int row, int column, float* element, bool is_inside) {
      store_if(is_inside, element, value(at(row, column), row, column));
    });
  }

  /// A lane's element, as warp_tile.cuh numbers them.
  __device__ __forceinline__ float& own(int t, int s, int e) {
    const int q = lane_id() & 3;
    const int g = lane_id() >> 2;
    return COLUMN_MAJOR ? lines[8 * s + g][8 * (t ^ (g & 3)) + 2 * q + e]
                        : lines[8 * t + 2 * q + e][8 * (s ^ q) + g];
  }

  /// The same memory, for a packed tile.
  __device__ __forceinline__ u8* bytes() { return reinterpret_cast<u8*>(lines); }

 private:
  template <class T, class Visit>
  __device__ __forceinline__ static void for_each_line(Matrix<T> corner, int rows, int columns,
                                                       Visit visit) {
    const int lane = lane_id();
    const int lines_inside = lane >= (COLUMN_MAJOR ? rows : columns) ? 0
                             : COLUMN_MAJOR                          ? columns
                                                                     : rows;
    const i64 leading = COLUMN_MAJOR ? corner.column_stride : corner.row_stride;
    T* element = corner.data + lane;
#pragma unroll 1
    for (int first = 0; first < kSide; first += 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i, element += leading) {
        const int line = (first & ~7) | i;
        visit(COLUMN_MAJOR ? lane : line, COLUMN_MAJOR ? line : lane, element, line < lines_inside);
      }
    }
  }
};

}  // namespace hone::qr_op
