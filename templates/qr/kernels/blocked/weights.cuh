// From the split-K parts of V'C to the weights that apply the transpose of a block of reflectors.
//
// Where large rows cancel, W has errors of their size, and V spreads those to the small rows. The
// exact D = C - V W has V'D + inverse(T) W = 0, and that sum no longer meets the large rows. So it
// can be worked out accurately, and a correction to W solved for: a step of iterative refinement.
//
// Constants: those of warp_weights.cuh; SOLVE, which is one of Solve.
#include "qr/kernels/blocked/warp_weights.cuh"

namespace hone::qr_op {

/// `none` just adds up the parts. With `correction` they are those of V'D, for a single panel.
enum class Solve { none, forward, correction };
constexpr Solve kSolve = Solve::SOLVE;

/// Only a correction reads `earlier`, the W that it is for, whose pitch is that of the parts. It
/// passes over a matrix unless that `has_small_rows`.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_weights(Real* parts, float* lows, int pitch, int part_count, i64 batch, int columns,
               int width, int sharers, const Real* gram, int gram_pitch, i64 gram_stride,
               const Real* tau, i64 tau_stride, const Real* earlier, i64 earlier_stride,
               const int* has_small_rows) {
  WarpWeights weights({parts, lows, pitch, part_count, batch, columns, width, sharers}, 0,
                      kSolve == Solve::correction ? has_small_rows : nullptr);
  if (!weights.has_sums()) return;
  gram += weights.matrix * gram_stride;
  tau += weights.matrix * tau_stride;
  if constexpr (kSolve == Solve::correction) {
    weights.for_each([&](Real& residual, int column, int j) {
      const Real* const w = earlier + weights.matrix * earlier_stride + i64{column} * pitch;
      Real sum = tau[j] == 0 ? 0 : w[j] / tau[j];
#pragma unroll
      for (int k = 1; k < kPanelWidth; ++k)
        sum = k > j && k < width ? fma(gram[k * gram_pitch + j], w[k], sum) : sum;
      residual += sum;
    });
  }
  if constexpr (kSolve != Solve::none) substitute<true>(weights.y, gram, gram_pitch, tau, width);
  weights.store();
}

}  // namespace hone::qr_op
