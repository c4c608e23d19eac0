// The weights with which a block of reflectors forms its part of Q.
//
// Let L be V without the ones on its diagonal, and E the block's columns of the identity. Column j
// of E meets reflector j first, which makes it y = e - tau v. An element of Q can be far smaller
// than the rounding error of those ones, so they stay out of every sum, as in LAPACK's org2r:
//
//   V'V = L'L + top(L)'                   above the diagonal
//   V'Y = top(L)' (1 - tau) - L'L tau     there too, and the rest is not needed
//   W   = [T V'Y + tau, T L'C]            for the block's own columns, and for those to their right
//   Q   = [E, C] - [W; 0] - L W
//
// Constants: those of warp_weights.cuh.
#include "qr/kernels/blocked/warp_weights.cuh"

namespace hone::qr_op {

/// From the parts of L'L to V'V below the diagonal and V'Y above it.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_form_gram(Real* parts, float* lows, int pitch, int part_count, i64 batch, int columns,
                 int width, int sharers, const Real* l, i64 row_stride, i64 column_stride,
                 i64 stride, const Real* tau, i64 tau_stride) {
  WarpWeights sums({parts, lows, pitch, part_count, batch, columns, width, sharers});
  if (!sums.has_sums()) return;
  const Matrix<const Real> top{l + sums.matrix * stride, row_stride, column_stride};
  tau += sums.matrix * tau_stride;
  sums.for_each([&](Real& sum, int i, int j) {
    sum = j <= i ? sum + top(i, j) : fma(top(j, i), 1 - tau[j], -tau[j] * sum);
  });
  sums.store();
}

/// From the parts of L'C, which follow the block's own columns, to W. `q` gets the block's own
/// rows of Q as they are before L W is subtracted.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_form_weights(Real* parts, float* lows, int pitch, int part_count, i64 batch, int columns,
                    int width, int sharers, Real* q, i64 row_stride, i64 column_stride, i64 stride,
                    const Real* gram, int gram_pitch, i64 gram_stride, const Real* tau,
                    i64 tau_stride) {
  WarpWeights weights({parts, lows, pitch, part_count, batch, columns, width, sharers}, width);
  if (!weights.has_sums()) return;
  gram += weights.matrix * gram_stride;
  tau += weights.matrix * tau_stride;
  weights.for_each([&](Real& weight, int column, int j) {
    if (j < column && column < width) weight = gram[j * gram_pitch + column];
  });
  substitute<false>(weights.y, gram, gram_pitch, tau, width);
  const Matrix<Real> top{q + weights.matrix * stride, row_stride, column_stride};
  weights.for_each([&](Real& weight, int column, int j) {
    if (j == column) weight = tau[j];
    top(j, column) = static_cast<Real>(j == column ? 1 : 0) - weight;
  });
  weights.store();
}

}  // namespace hone::qr_op
