// The residual for one step of iterative refinement of C - V W, a panel's update.
//
// Where large rows cancel, W has errors of their size, and V spreads those to the small rows. The
// exact result D has V'D + inverse(T) W = 0, and that sum no longer meets the large rows. So it can
// be worked out accurately, and qr_weights then solves for the correction as it did for W.
//
// `parts` has the split-K parts of V'D, and `weights` has W, both as in weights.cuh.
//
// Constants: REAL.
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// Adds inverse(T) W to part 0. A thread takes one element.
extern "C" __global__ void qr_add_weights(Real* parts, const Real* weights, int pitch, i64 stride,
                                          const Real* gram, int gram_pitch, i64 gram_stride,
                                          const Real* tau, i64 tau_stride, i64 batch, int columns,
                                          int width) {
  for_each_element_of(batch, columns, width, false, [&](i64 matrix, int column, int j) {
    const i64 line = matrix * stride + i64{column} * pitch;
    const Real own_tau = tau[matrix * tau_stride + j];
    Real sum = own_tau == 0 ? 0 : weights[line + j] / own_tau;
    for (int k = j + 1; k < width; ++k)
      sum = fma(gram[matrix * gram_stride + k * gram_pitch + j], weights[line + k], sum);
    parts[line + j] += sum;
  });
}

}  // namespace hone::qr_op
