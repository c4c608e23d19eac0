// V'A over very many rows, as short sums of short sums, so that rounding errors stay small.
//
// V and the result are row-major, with rows of four or more padded to whole vectors. `partial` is
// [batch, width, parts, columns].
#pragma once

#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

constexpr int kProjectWarps = kSweepThreads / 32;

/// totals[i] += the sum over some rows of v[row, i] times a column of A, for i below `width`.
__device__ __forceinline__ void add_rows(float (&totals)[kSide], const float* v, i64 v_stride,
                                         int width, const float* column, i64 row_stride, int rows) {
  constexpr int kRun = 8;
  for (int first = 0; first < rows; first += kRun) {
    float elements[kRun];
#pragma unroll
    for (int row = 0; row < kRun; ++row)
      elements[row] = first + row < rows ? column[(first + row) * row_stride] : 0;
#pragma unroll
    for (int i = 0; i < kSide; i += 4) {
      if (i >= width) break;
      float sums[4] = {};
#pragma unroll
      for (int row = 0; row < kRun; ++row) {
        const float* start = v + min(first + row, rows - 1) * v_stride + i;
        const float4 four = i > 0 || v_stride >= 4
                                ? *reinterpret_cast<const float4*>(start)
                                : float4{start[0], start[min(1, width - 1)], start[width - 1], 0};
        sums[0] += four.x * elements[row];
        sums[1] += four.y * elements[row];
        sums[2] += four.z * elements[row];
        sums[3] += four.w * elements[row];
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) totals[i + k] += sums[k];
    }
  }
}

/// A block takes 32 columns of V, 32 of A and one part of the rows; a warp, some of those rows; a
/// lane, one column of A.
extern "C" __global__ void __launch_bounds__(kSweepThreads, 2)
    qr_project(float* partial, const float* __restrict__ v, int v_stride,
               const float* __restrict__ a, i64 row_stride, i64 column_stride, i64 matrix_stride,
               i64 batch, int rows, int width, int columns, int parts) {
  constexpr int kWarpRows = kPartRows / kProjectWarps;
  __shared__ float of_warps[kProjectWarps][kSide][32];
  const int downs = (width + kSide - 1) / kSide;
  const int acrosses = (columns + kSide - 1) / kSide;
  const int warp = warp_id();
  for (i64 job = blockIdx.x; job < batch * parts * acrosses * downs; job += gridDim.x) {
    const int first = kSide * static_cast<int>(job % downs);
    const int column = kSide * static_cast<int>(job / downs % acrosses) + lane_id();
    const int part = static_cast<int>(job / downs / acrosses % parts);
    const i64 matrix = job / downs / acrosses / parts;
    const int row = part * kPartRows + warp * kWarpRows;
    float totals[kSide] = {};
    if (column < columns) {
      const Matrix<const float> target{a + matrix * matrix_stride, row_stride, column_stride};
      add_rows(totals, v + (matrix * rows + row) * v_stride + first, v_stride, width - first,
               &target(row, column), row_stride, min(kWarpRows, rows - row));
    }
#pragma unroll
    for (int i = 0; i < kSide; ++i) of_warps[warp][i][lane_id()] = totals[i];
    __syncthreads();
    for (int i = warp; i < min(kSide, width - first) && column < columns; i += kProjectWarps) {
      float sum = 0;
      for (const auto& other : of_warps) sum += other[i][lane_id()];
      partial[((matrix * width + first + i) * parts + part) * columns + column] = sum;
    }
    __syncthreads();
  }
}

/// Eight lanes take an element.
extern "C" __global__ void qr_sum_parts(float* out, int stride, const float* partial, i64 batch,
                                        int width, int columns, int parts) {
  const i64 count = batch * width * columns;
  for_each_index((count + 3) / 4 * 32, [&](i64 index) {
    const i64 line = index / 8 / columns;
    const i64 column = index / 8 % columns;
    const bool is_inside = index / 8 < count;
    double sum = 0;
#pragma unroll 8
    for (int part = lane_id() % 8; is_inside && part < parts; part += 8) {
      sum += partial[(line * parts + part) * columns + column];
    }
    sum = sum_over_lanes<8>(sum);
    if (is_inside && lane_id() % 8 == 0) out[line * stride + column] = static_cast<float>(sum);
  });
}

}  // namespace hone::qr_op
