// Scales each column by a power of two, so that its largest element is about 1, and scales R back.
//
// A block takes 32 columns and one of `bands` bands of rows; a thread, one column of it. `sizes` is
// [batch, n], and starts as zeros.
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

struct BandPlace {
  static constexpr int kRowStep = kSweepThreads / kSide;

  i64 matrix;
  int column;
  int first_row;
  int end_row;

  __device__ __forceinline__ BandPlace(int m, int n, int bands, bool column_major) {
    const int strips = (n + kSide - 1) / kSide;
    const int band_rows = (m + bands - 1) / bands;
    const int block = static_cast<int>(blockIdx.x);
    const int band = block / strips % bands;
    matrix = block / strips / bands;
    column = block % strips * kSide + (column_major ? thread_id() / kRowStep : thread_id() % kSide);
    first_row = band * band_rows + (column_major ? thread_id() % kRowStep : thread_id() / kSide);
    end_row = column < n ? min(m, (band + 1) * band_rows) : 0;
  }
};

extern "C" __global__ void __launch_bounds__(kSweepThreads)
    qr_column_sizes(u32* sizes, const float* a, i64 row_stride, i64 column_stride, i64 stride,
                    int m, int n, int bands) {
  const BandPlace place(m, n, bands, row_stride == 1);
  const Matrix<const float> in{a + place.matrix * stride, row_stride, column_stride};
  float size = 0;
#pragma unroll 8
  for (int row = place.first_row; row < place.end_row; row += BandPlace::kRowStep) {
    size = fmaxf(size, fabsf(in(row, place.column)));
  }
  if (size > 0) atomicMax(sizes + place.matrix * n + place.column, __float_as_uint(size));
}

/// All of each column with `sign` -1, and just R with 1. `to` may be `from`.
extern "C" __global__ void __launch_bounds__(kSweepThreads)
    qr_scale_columns(const float* sizes, float* to, i64 to_row_stride, i64 to_column_stride,
                     i64 to_stride, const float* from, i64 row_stride, i64 column_stride,
                     i64 stride, int m, int n, int bands, int sign) {
  constexpr int kInFlight = 8;
  const BandPlace place(m, n, bands, row_stride == 1);
  const int end_row = sign > 0 ? min(place.end_row, place.column + 1) : place.end_row;
  if (place.first_row >= end_row) return;
  const Matrix<const float> in{from + place.matrix * stride, row_stride, column_stride};
  const Matrix<float> out{to + place.matrix * to_stride, to_row_stride, to_column_stride};
  int exponent = 0;
  if (const float size = sizes[place.matrix * n + place.column]; isfinite(size))
    frexpf(size, &exponent);
  for (int first = place.first_row; first < end_row; first += kInFlight * BandPlace::kRowStep) {
    float elements[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = first + i * BandPlace::kRowStep;
      elements[i] = row < end_row ? in(row, place.column) : 0;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int row = first + i * BandPlace::kRowStep;
      if (row < end_row) out(row, place.column) = ldexpf(elements[i], sign * exponent);
    }
  }
}

}  // namespace hone::qr_op
