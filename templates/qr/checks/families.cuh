// Test matrices, each made from a standard normal one.
//
// Constants: REAL, their type.
#include "qr/checks/precision.cuh"
#include "qr/checks/row_sizes.cuh"

namespace hone::qr_op {

struct TestMatrix {
  i64 seed;
  int m;
  int n;

  __device__ float normal(i64 i, i64 j) const {
    return draw(Distribution::normal, 0, random_bits(seed, i * (n + 1) + j));
  }

  __device__ float clustered(int i, int j) const {
    constexpr auto kSmall = static_cast<float>(kEps);
    if (j >= n / 2 - 2 && j < n / 2 + 2) return normal(i, j) * sqrtf(kSmall);
    return normal(i, j) * (j >= n / 2 ? 4 * kSmall : 1);
  }

  __device__ REAL element(Family family, int i, int j) const {
    const float z = normal(i, j);
    const REAL noise = static_cast<REAL>(z) * (kIsDouble ? 0x1p-29F : 1);
    const float one = i == j ? 1 : 0;
    const int last_quarter = n - n / 4;
    // Large pivots keep the rows from growing, which is chance and would hit any large batch.
    const float pivot = 6 + 3 * sqrtf(static_cast<float>(min(m, n)));
    if (family > Family::mixed) return (z + one * pivot) * row_size(family, i, m, n);
    switch (family) {
      case Family::rank_deficient: return j < last_quarter ? z : 0;
      case Family::nearly_rank_deficient:
        return j < last_quarter ? z : normal(i, j - last_quarter) + 1e-5F * noise;
      case Family::clustered: return clustered(i, j);
      case Family::band: return abs(i - j) <= min(32, max(n / 32, 1)) ? z + one : 0;
      case Family::upper: return i <= j ? z + one : 0;
      case Family::diagonal: return one * z * graded(j, n, 4);
      case Family::row_scaled: return z * graded(i, m, 4);
      case Family::nearly_collinear: return normal(i, n) + 1e-4F * noise;
      // What is left of its columns shrinks with every step, until their squares underflow.
      case Family::exactly_low_rank: return static_cast<float>(1 + i % 2 * (j % 3));
      case Family::huge:
      case Family::tiny:
      case Family::subnormal: return ldexp(static_cast<REAL>(z), exponent_of(family));
      default: return z * graded(j, n, static_cast<float>(1 + seed % 4));
    }
  }
};

extern "C" __global__ void qr_test_matrices(REAL* data, i64 row_stride, i64 column_stride,
                                            i64 matrix_stride, i64 batch, int m, int n,
                                            int family) {
  for_each_element_of(batch, m, n, row_stride == 1, [&](i64 matrix, int i, int j) {
    constexpr int kMixed = static_cast<int>(Family::mixed);
    const TestMatrix test{matrix * (kMixed + 1) + family, m, n};
    Matrix<REAL>{data + matrix * matrix_stride, row_stride, column_stride}(i, j) =
        test.element(family_of(family, matrix), i, j);
  });
}

/// Makes each of the first `k` columns into the reflector that would clear it. A warp takes one.
extern "C" __global__ void qr_test_reflectors(REAL* data, i64 row_stride, i64 column_stride,
                                              i64 matrix_stride, REAL* tau, i64 batch, int m, int k,
                                              int family) {
  for_each_index(batch * k * 32, [&](i64 index) {
    const int j = static_cast<int>(index / 32 % k);
    const Matrix<REAL> h{data + index / 32 / k * matrix_stride, row_stride, column_stride};
    const auto element = [&](int i) { return as_measured(h(i, j), family, index / 32 / k); };
    // Without the compensation, a million equal squares would leave an fp64 reflector inexact.
    double squares = 0;
    double lost = 0;
    for (int i = j + 1 + lane_id(); i < m; i += 32) {
      const double term = fma(element(i), element(i), lost);
      const double sum = squares + term;
      lost = term - (sum - squares);
      squares = sum;
    }
    const auto reflector = Reflector<double>::of(element(j), sum_over_lanes(squares));
    for (int i = j + 1 + lane_id(); i < m; i += 32) {
      h(i, j) = static_cast<REAL>(element(i) * reflector.scale);
    }
    if (lane_id() == 0) tau[index / 32] = static_cast<REAL>(reflector.tau);
  });
}

}  // namespace hone::qr_op
