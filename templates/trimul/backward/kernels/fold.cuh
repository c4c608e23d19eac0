// Folds each layer norm's weight and bias into the linear layers behind it, as bf16 rows that
// FoldedRows orders. One warp folds one row.
//
// A normalised row sums to zero, so taking the mean off a row of weights changes no result. It
// spares the backward pass the layer norm's own subtraction of the mean.
//
// Constants: as in layers.cuh.
#include "common/tile/reduce.cuh"
#include "trimul/backward/kernels/layers.cuh"

namespace hone::trimul_op {

extern "C" __global__ void __launch_bounds__(kFoldThreads)
    trimul_fold(bf16* folded, float* biases, const __grid_constant__ Layers layers) {
  constexpr int kShare = kRows.pitch() / 32;
  let_next_kernel_start();
  const auto row = LayerRow::in_order(static_cast<int>(blockIdx.x) * kFoldThreads / 32 + warp_id());
  float weights[kShare] = {};
  float sum = 0;
  float shift = 0;
#pragma unroll
  for (int i = 0; i < kShare; ++i) {
    const int column = 32 * i + lane_id();
    if (column >= row.width()) break;
    const float weight = to_float(row.in(layers)[column]);
    weights[i] = weight * row.norm_weight(layers, column);
    sum += weights[i];
    shift = fmaf(weight, row.norm_bias(layers, column), shift);
  }
  const float mean = sum_over_lanes(sum) / static_cast<float>(row.width());
#pragma unroll
  for (int i = 0; i < kShare; ++i) {
    const int column = 32 * i + lane_id();
    if (column >= row.width()) break;
    const bf16 rounded = from_float<bf16>(weights[i] - mean);
    folded[row.folded() * kRows.pitch() + column] = rounded;
    shift = fmaf(to_float(rounded), -kNormOffset, shift);
  }
  shift = sum_over_lanes(shift);
  const WEIGHT* bias = layers.biases[row.layer];
  if (lane_id() == 0)
    biases[row.folded()] = shift + (bias == nullptr ? 0 : to_float(bias[row.channel]));
}

}  // namespace hone::trimul_op
