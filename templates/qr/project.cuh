// V'A over very many rows, as short sums of short sums, so that rounding errors stay small.
//
// V and the result are row-major, with rows padded to whole vectors of four. `partial` is
// [batch, width, parts, columns].
#include "qr/matrix.cuh"

namespace hone::qr_op {

/// A warp takes 32 columns of V, 32 of A and one part of the rows; a lane, one column of A.
extern "C" __global__ void qr_project(float* partial, const float* __restrict__ v, int v_stride,
                                      const float* __restrict__ a, i64 row_stride,
                                      i64 column_stride, i64 matrix_stride, i64 batch, int rows,
                                      int width, int columns, int parts) {
  const int downs = (width + kSide - 1) / kSide;
  const int acrosses = (columns + kSide - 1) / kSide;
  for_each_index(batch * parts * acrosses * downs * 32, [&](i64 index) {
    const int first = kSide * static_cast<int>(index / 32 % downs);
    const int column = kSide * static_cast<int>(index / 32 / downs % acrosses) + lane_id();
    const int part = static_cast<int>(index / 32 / downs / acrosses % parts);
    const i64 matrix = index / 32 / downs / acrosses / parts;
    if (column >= columns) return;
    const Matrix<const float> target{a + matrix * matrix_stride, row_stride, column_stride};
    const int end = part * kPartRows + min(kPartRows, rows - part * kPartRows);
    float totals[kSide] = {};
    for (int run = part * kPartRows; run < end; run += kSide) {
      float sums[kSide] = {};
#pragma unroll 4
      for (int row = run; row < min(end, run + kSide); ++row) {
        const float element = target(row, column);
        const float* across = v + (matrix * rows + row) * v_stride + first;
#pragma unroll
        for (int i = 0; i < kSide; i += 4) {
          if (first + i >= width) break;
          const float4 four = *reinterpret_cast<const float4*>(across + i);
          sums[i] += four.x * element;
          sums[i + 1] += four.y * element;
          sums[i + 2] += four.z * element;
          sums[i + 3] += four.w * element;
        }
      }
#pragma unroll
      for (int i = 0; i < kSide; ++i) totals[i] += sums[i];
    }
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      if (first + i >= width) break;
      partial[((matrix * width + first + i) * parts + part) * columns + column] = totals[i];
    }
  });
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
