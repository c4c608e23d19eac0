// Scales each column by a power of two, and scales R back. `sizes` is [batch, n].
//
// Constants: REAL.
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// A block takes 32 columns and one of `bands` bands of rows; a thread, one column of it.
struct BandPlace {
  static constexpr int kRowStep = kBlockedWarps;

  i64 matrix;
  int column;
  int first_row;
  int end_row;

  __device__ __forceinline__ BandPlace(int m, int n, int bands, bool column_major) {
    const int strips = pieces(n, 32);
    const int band_rows = pieces(m, bands);
    const int block = static_cast<int>(blockIdx.x);
    const int band = block / strips % bands;
    matrix = block / strips / bands;
    column = block % strips * 32 + (column_major ? thread_id() / kRowStep : thread_id() % 32);
    first_row = band * band_rows + (column_major ? thread_id() % kRowStep : thread_id() / 32);
    end_row = column < n ? min(m, (band + 1) * band_rows) : 0;
  }

  /// Calls visit(row, in(row, column)) down the thread's column, with several loads in flight.
  template <class In, class Visit>
  __device__ __forceinline__ void walk(In in, Visit visit) const {
    constexpr int kInFlight = 16;
#pragma unroll 1
    for (int first = first_row; first < end_row; first += kInFlight * kRowStep) {
      Real elements[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = first + i * kRowStep;
        elements[i] = row < end_row ? in(row, column) : 0;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kRowStep < end_row) visit(first + i * kRowStep, elements[i]);
      }
    }
  }
};

/// `sizes` starts as zeros.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_column_sizes(u32* sizes, const Real* a, i64 row_stride, i64 column_stride, i64 stride, int m,
                    int n, int bands) {
  __shared__ u32 of_block[32];
  const BandPlace place(m, n, bands, row_stride == 1);
  if (thread_id() < 32) of_block[thread_id()] = 0;
  Real largest = 0;
  place.walk(Matrix<const Real>{a + place.matrix * stride, row_stride, column_stride},
             [&](int, Real element) { largest = fmax(largest, fabs(element)); });
  __syncthreads();
  if (largest > 0 && isfinite(largest)) {
    int exponent = 0;
    frexp(largest, &exponent);
    atomicMax(&of_block[place.column % 32], static_cast<u32>(exponent + kSizeBias));
  }
  __syncthreads();
  if (thread_id() < 32 && of_block[thread_id()] != 0) {
    atomicMax(sizes + place.matrix * n + place.column / 32 * 32 + thread_id(),
              of_block[thread_id()]);
  }
}

/// `to` may be `from`.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_scale_columns(const u32* sizes, Real* to, i64 to_row_stride, i64 to_column_stride,
                     i64 to_stride, const Real* from, i64 row_stride, i64 column_stride, i64 stride,
                     int m, int n, int bands) {
  const BandPlace place(m, n, bands, row_stride == 1);
  if (place.first_row >= place.end_row) return;
  const Matrix<Real> out{to + place.matrix * to_stride, to_row_stride, to_column_stride};
  const int shift = shift_for(sizes[place.matrix * n + place.column]);
  place.walk(Matrix<const Real>{from + place.matrix * stride, row_stride, column_stride},
             [&](int row, Real element) { out(row, place.column) = ldexp(element, shift); });
}

/// Writes `rows` rows of R, with zeros below the diagonal unless it `keeps_v`. The first `head`
/// rows come from `h`, which may be `r`, and from the panels' `triangles`. The rest are in `r`.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_finish_r(const u32* sizes, Real* r, i64 r_row_stride, i64 r_column_stride, i64 r_stride,
                const Real* h, i64 row_stride, i64 column_stride, i64 stride, const Real* triangles,
                int head, int keeps_v, int rows, int n, int bands) {
  const BandPlace place(rows, n, bands, r_row_stride == 1);
  if (place.first_row >= place.end_row) return;
  const Matrix<Real> out{r + place.matrix * r_stride, r_row_stride, r_column_stride};
  const Matrix<const Real> factors{h + place.matrix * stride, row_stride, column_stride};
  const int width = min(head, kPanelWidth);
  const Matrix<const Real> of_panels{triangles + place.matrix * head * width, width, 1};
  const auto scaled = [&](int i, int j) -> Real {
    const bool is_in_panel = j < head && i / kPanelWidth == j / kPanelWidth;
    const Real* const element = i >= head     ? &out(i, j)
                                : is_in_panel ? &of_panels(i, j % kPanelWidth)
                                              : &factors(i, j);
    return i <= j ? *element : 0;
  };
  const int shift = shift_for(sizes[place.matrix * n + place.column]);
  place.walk(scaled, [&](int row, Real element) {
    if (row <= place.column || keeps_v == 0) out(row, place.column) = ldexp(element, -shift);
  });
}

}  // namespace hone::qr_op
