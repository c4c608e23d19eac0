// The norms by which checks.cpp judges a factorisation. Matrices are fp64 and row-major.
//
// Constants: REAL, the type under test.
#include "common/checks/score.cuh"
#include "qr/checks/precision.cuh"
#include "qr/checks/row_sizes.cuh"

namespace hone::qr_op {

extern "C" __global__ void qr_as_measured(double* data, i64 batch, i64 each, int family) {
  for_each_index(batch * each, [&](i64 i) { data[i] = as_measured(data[i], family, i / each); });
}

/// Adds up, for each column, its sizes and its squares. A thread takes a part of a column.
extern "C" __global__ void qr_column_norms(double2* norms, const double* in, i64 batch, int rows,
                                           int columns) {
  const int parts = (rows + kPartRows - 1) / kPartRows;
  for_each_element_of(batch, parts, columns, false, [&](i64 matrix, int part, int column) {
    double2 sums{0, 0};
#pragma unroll 8
    for (int row = part; row < rows; row += parts) {
      const double element = in[(matrix * rows + row) * columns + column];
      sums.x += fabs(element);
      sums.y += element * element;
    }
    atomicAdd(&norms[matrix * columns + column].x, sums.x);
    atomicAdd(&norms[matrix * columns + column].y, sums.y);
  });
}

struct Norms {
  double one = 0;
  double frobenius = 0;  ///< NaN if any element is.

  __device__ Norms(const double2* all, i64 matrix, int columns) {
    for (int j = 0; j < columns; ++j) {
      one = fmax(one, all[matrix * columns + j].x);
      frobenius += all[matrix * columns + j].y;
    }
    frobenius = sqrt(frobenius);
  }
};

constexpr double kLeastNumber = kIsDouble ? 0x1p-1074 : 0x1p-149;

/// The bounds of fp32 hold for fp64 in units of its own eps.
constexpr double kFinerBy = kEps / 0x1p-23;

/// An fp64 result is measured in fp64, where a sum over the rows can itself be off by m eps.
__device__ inline double full_tolerance(int m) {
  return fmax(1e-5 * kFinerBy, kIsDouble ? m * kEps : 0);
}

/// Raises *score to each matrix's worst residual, as a share of what docs/qr.md allows. The
/// arguments are the column norms of A, R - Q'A, A - QR and I - Q'Q.
extern "C" __global__ void qr_score(float* score, const double2* input, const double2* factor,
                                    const double2* product, const double2* orthogonality, i64 batch,
                                    int m, int n, int q_columns, int full, int family) {
  for_each_index(batch, [&](i64 matrix) {
    const Norms a(input, matrix, n);
    const Norms r(factor, matrix, n);
    const Norms qr(product, matrix, n);
    const Norms qq(orthogonality, matrix, q_columns);
    const double unit = max(m, n) * kEps;
    const double subnormals = max(m, n) * as_measured(kLeastNumber, family, matrix);
    double worst = fmax(r.one / (20 * unit * a.one + subnormals), qq.one / (100 * unit));
    if (full != 0) {
      const double lapack = 30 * m * kEps / 2;
      worst = fmax(worst, fmax(r.one / (lapack * a.one + subnormals), qq.one / lapack));
      worst = fmax(worst, fmax(qr.frobenius / (full_tolerance(m) * a.frobenius + subnormals),
                               qq.frobenius / (full_tolerance(m) * sqrt(1.0 * q_columns))));
    }
    const double all = r.frobenius + qr.frobenius + qq.frobenius;
    raise_score(score, isnan(all) ? all : worst);
  });
}

/// Each row's sum of squares. If the matrix `is_q`, a column is weighed as the row of R that it
/// meets would be.
extern "C" __global__ void qr_row_squares(double* squares, const double* in, i64 batch, int rows,
                                          int columns, int family, int is_q) {
  for_each_index(batch * rows, [&](i64 row) {
    double sum = 0;
    for (int j = 0; j < columns; ++j) {
      const double weight = is_q != 0 ? row_size(static_cast<Family>(family), j, rows, columns) : 1;
      const double element = weight * in[row * columns + j];
      sum += element * element;
    }
    squares[row] = sum;
  });
}

/// Raises *score to the worst row of A - QR against that row of A, from the squares of both.
extern "C" __global__ void qr_score_rows(float* score, const double* input, const double* product,
                                         i64 rows) {
  constexpr double kRowTolerance = 1e-4 * kFinerBy;
  for_each_index(rows, [&](i64 row) {
    if (product[row] != 0) raise_score(score, sqrt(product[row] / input[row]) / kRowTolerance);
  });
}

/// Where there is no Q: from the column norms of A and of the first rows of A'A - R'R.
extern "C" __global__ void qr_score_r(float* score, const double2* input, const double2* squared,
                                      i64 batch, int m, int n, int family) {
  for_each_index(batch, [&](i64 matrix) {
    const double a = Norms(input, matrix, n).frobenius;
    const double residual = Norms(squared, matrix, n).frobenius;
    const double allowed =
        full_tolerance(m) * a + max(m, n) * as_measured(kLeastNumber, family, matrix);
    raise_score(score, residual / (allowed * (2 * a + allowed)));
  });
}

}  // namespace hone::qr_op
