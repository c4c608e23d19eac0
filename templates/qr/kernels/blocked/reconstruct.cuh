// The second step of a panel's Cholesky QR: R from the Gram matrix, and LAPACK's reflectors by
// Householder reconstruction. One block takes a panel, and works in fp64.
//
// A = Q R gives A - [R; 0] = V U, with U upper triangular. So V's top square and U are the LU
// factors of A's top square minus R, and each row of R takes the sign that keeps its pivot large.
// Any other row of V is that row of A times the inverse of U, as one of Q is with the inverse of R.
//
// The Gram matrix squares the condition number. A panel that this would cost any accuracy is
// declined: it is left as it is, for TSQR.
//
// Constants: REAL.
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// A lane has one column of a square, and slot s is the row kBlockedWarps * s + warp.
constexpr int kSlots = kPanelWidth / kBlockedWarps;
using Square = double[kSlots];
constexpr int kSquare = kPanelWidth * kPanelWidth;

/// By how much the errors of the Gram matrix may grow, in the mean over the columns. The bits that
/// fp64 has beyond fp32 allow for a condition number of a few thousand.
constexpr double kMostGrowth = sizeof(Real) == 4 ? 0x1p19 : 2;

/// From an estimate with fp32's accuracy, by one step of Halley's kind. The library's forms branch,
/// which makes each wait for the other.
__device__ __forceinline__ double refined_rsqrt(double x, double guess) {
  const double error = fma(-x * guess, guess, 1.0);
  return fma(guess * error, fma(error, 0.375, 0.5), guess);
}

__device__ __forceinline__ double refined_reciprocal(double x, double guess) {
  const double error = fma(-x, guess, 1.0);
  return fma(guess, fma(error, error, error), guess);
}

/// A step of Gaussian elimination, with the lane's element of row j over its pivot. After one for
/// each j, `row` lacks only a division by the pivots to be itself times the triangle's inverse.
__device__ __forceinline__ void eliminate(double& row, int j, double multiplier) {
  row = fma(-__shfl_sync(kAllLanes, row, j), multiplier, row);
}

class Reconstruction {
 public:
  Square gram = {};     ///< Its Schur complement, on and above the diagonal.
  Square top = {};      ///< Becomes V below the diagonal.
  Square inverse = {};  ///< Of U or of R.
  Square r = {};
  Square r_over_u = {};
  double tau = 0;  ///< Of the lane's column.
  /// LAPACK skips a column with only zeros below its pivot, and rounding errors hide those here.
  bool may_skip_column = false;

  __device__ __forceinline__ int row(int slot) const { return kBlockedWarps * slot + warp_; }

  /// If it `inverts_r`, then `top` and `r_over_u` are of no use.
  __device__ __forceinline__ void factor(int width, bool inverts_r) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) inverse[slot] = row(slot) == lane_id() ? 1 : 0;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll 1
      for (int j = kBlockedWarps * slot; j < min(kBlockedWarps * (slot + 1), width); ++j)
        step(j, slot, inverts_r);
    }
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      top[slot] *= inverse_pivot_;
      inverse[slot] *= inverse_pivot_;
      r_over_u[slot] *= inverse_pivot_;
    }
  }

 private:
  /// Row j is in slot `own` of some warp.
  __device__ __forceinline__ void step(int j, int own, bool inverts_r) {
    __shared__ double pivot_rows[2][2][kPanelWidth];
    auto& [of_gram, of_top] = pivot_rows[j % 2];
    const int lane = lane_id();
    if (row(own) == j) {
      of_gram[lane] = gram[own];
      of_top[lane] = top[own];
    }
    __syncthreads();
    const double squares = of_gram[j];
    const double alpha = of_top[j];
    may_skip_column |= alpha * alpha > squares * (1 - 0x1p-20);
    // Scaled columns are within fp32's range, unless they have cancelled far too much to be taken.
    const auto rough_squares = static_cast<float>(squares);
    const auto rough_alpha = static_cast<float>(alpha);
    const float guess = copysignf(fast_rsqrt(rough_squares), rough_alpha);
    const double inverse_beta = -refined_rsqrt(squares, guess);
    const double pivot = fma(-squares, inverse_beta, alpha);
    const double inverse_pivot =
        refined_reciprocal(pivot, fast_reciprocal(fmaf(rough_squares, guess, rough_alpha)));

    const double of_r = lane >= j ? of_gram[lane] * inverse_beta : 0;
    const double by_r = lane > j ? of_r * inverse_beta : 0;
    const double by_u = lane > j ? (of_top[lane] - of_r) * inverse_pivot : 0;
    if (lane == j) {
      tau = -pivot * inverse_beta;
      inverse_pivot_ = inverts_r ? inverse_beta : inverse_pivot;
    }
    if (row(own) == j) r[own] = r_over_u[own] = of_r;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      if (slot >= own) {
        gram[slot] = fma(-of_gram[row(slot)], by_r, gram[slot]);
        eliminate(top[slot], j, by_u);
      }
      if (slot <= own) {
        eliminate(inverse[slot], j, inverts_r ? by_r : by_u);
        eliminate(r_over_u[slot], j, by_u);
      }
    }
  }

  double inverse_pivot_ = 0;  ///< Of the lane's column.
  int warp_ = warp_id();
};

/// Lanes to the left of the diagonal read it again, which costs nothing and needs no branch.
__device__ __forceinline__ void add_parts(Reconstruction& work, const double* parts, int count) {
  constexpr int kInFlight = 16;
#pragma unroll 1
  for (int first = 0; first < count; first += kInFlight) {
    Square terms[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight * kSlots; ++i) {
      const int part = first + i / kSlots;
      const int row = work.row(i % kSlots);
      terms[i / kSlots][i % kSlots] =
          part < count ? parts[part * kSquare + row * kPanelWidth + max(row, lane_id())] : 0;
    }
#pragma unroll
    for (int i = 0; i < kInFlight * kSlots; ++i)
      work.gram[i % kSlots] += terms[i / kSlots][i % kSlots];
  }
}

/// The whole block calls this, once.
__device__ __forceinline__ double sum_over_block(double value) {
  __shared__ double of_warps[kBlockedWarps];
  value = sum_over_lanes(value);
  if (lane_id() == 0) of_warps[thread_id() / 32] = value;
  __syncthreads();
  return sum_over_lanes<kBlockedWarps>(of_warps[lane_id() % kBlockedWarps]);
}

/// Writes V's top square, and V'V. Above its diagonal that is inverse(T) = -top' R inverse(U).
__device__ __forceinline__ void write_reflectors(const Reconstruction& done, Matrix<Real> v,
                                                 Matrix<Real> gram, int width) {
  __shared__ double top[kPanelWidth][kPanelWidth];
  __shared__ double r_over_u[kPanelWidth][kPanelWidth];
  const int column = lane_id();
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    const int row = done.row(slot);
    const double element = row > column ? done.top[slot] : row == column ? 1 : 0;
    top[row][column] = element;
    r_over_u[row][column] = done.r_over_u[slot];
    if (max(row, column) < width) v(row, column) = static_cast<Real>(element);
  }
  __syncthreads();
  Square sums = {};
#pragma unroll
  for (int i = 0; i < kPanelWidth; ++i) {
#pragma unroll
    for (int slot = 0; slot <= i / kBlockedWarps; ++slot)
      sums[slot] = fma(-top[i][done.row(slot)], r_over_u[i][column], sums[slot]);
  }
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    const int row = done.row(slot);
    if (row < column && column < width)
      gram(row, column) = gram(column, row) = static_cast<Real>(sums[slot]);
  }
}

/// `parts` is from qr_gram, and each panel's first gets the inverse: that of R if it `forms_q`.
/// The results are laid out as those of qr_panel's root.
extern "C" __global__ void __launch_bounds__(kBlockedThreads, 1)
    qr_reconstruct(int* is_done, double* parts, Real* a, i64 row_stride, i64 column_stride,
                   i64 stride, Real* r, int pitch, i64 r_stride, Real* grams, Real* tau,
                   i64 tau_stride, int width, int part_count, int forms_q) {
  const i64 matrix = blockIdx.x;
  const Matrix<Real> panel{a + matrix * stride, row_stride, column_stride};
  const int column = lane_id();
  parts += matrix * part_count * kSquare;

  Reconstruction work;
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    if (max(work.row(slot), column) < width) work.top[slot] = panel(work.row(slot), column);
  }
  add_parts(work, parts, part_count);
  Square squared_norms;
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot)
    squared_norms[slot] = __shfl_sync(kAllLanes, work.gram[slot], work.row(slot));

  work.factor(width, forms_q != 0);

  double growth = 0;
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot)
    growth = fma(work.inverse[slot] * squared_norms[slot], work.inverse[slot], growth);
  // A singular panel leaves NaNs, which fail this too.
  const bool accepts = sum_over_block(growth) <= kMostGrowth * width && !work.may_skip_column;
  if (thread_id() == 0) is_done[matrix] = accepts ? 1 : 0;
  if (!accepts) return;
#pragma unroll
  for (int slot = 0; slot < kSlots; ++slot) {
    parts[work.row(slot) * kPanelWidth + column] = work.inverse[slot];
    if (max(work.row(slot), column) < width)
      r[matrix * r_stride + work.row(slot) * pitch + column] = static_cast<Real>(work.r[slot]);
  }
  if (thread_id() < width) tau[matrix * tau_stride + column] = static_cast<Real>(work.tau);
  if (forms_q == 0)
    write_reflectors(work, panel, {grams + matrix * width * width, width, 1}, width);
}

}  // namespace hone::qr_op
