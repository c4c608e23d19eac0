// From weight_sums.cuh's results to the gradients of the linear layers and the layer norms.
//
// For a row w of a layer behind a norm with weight g and bias h, let s be the sum over the pairs of
// its output's gradient, and m that sum with each term times the normalised input. Then w's
// gradient is m g + s h, and its bias's is s. g's is the sum of w m over all rows, and h's of w s.
//
//   shares  [2, rows, FoldedRows::pitch()], each row's w m and w s, in the layers' own order
//
// Constants: as in layers.cuh.
#include "common/tile/reduce.cuh"
#include "trimul/backward/kernels/layers.cuh"

namespace hone::trimul_op {

constexpr int kSharesOfBias = kRows.count() * kRows.pitch();

/// The splits of a product, as weight_sums.cuh left them.
struct Splits {
  const float* sums;
  int count;
};

/// A block takes a row.
extern "C" __global__ void __launch_bounds__(kFoldThreads)
    trimul_unfold(const __grid_constant__ Layers gradients, float* shares,
                  const __grid_constant__ Layers layers, Splits of_sides, Splits of_gate,
                  Splits of_output) {
  __shared__ float4 parts[kFoldThreads];
  __shared__ float totals[kRows.pitch()];
  const auto number = static_cast<int>(blockIdx.x);
  const auto row = LayerRow::in_order(number);
  const bool is_side = row.layer < kOutputGate;
  const Splits splits = is_side ? of_sides : row.layer == kOutputGate ? of_gate : of_output;
  const int width = row.width();
  const int quads = width / 4;
  const int teams = kFoldThreads / quads;
  const int rows = is_side ? kRows.gate() : DIM;
  const auto* first = reinterpret_cast<const float4*>(splits.sums) +
                      (is_side ? number : row.channel) * quads + thread_id() % quads;
  wait_for_previous_kernel();
  let_next_kernel_start();

  float4 part{0, 0, 0, 0};
#pragma unroll 8
  for (int split = thread_id() / quads; split < splits.count; split += teams) {
    const float4 term = first[i64{split} * rows * quads];
    part = {part.x + term.x, part.y + term.y, part.z + term.z, part.w + term.w};
  }
  parts[thread_id()] = part;
  __syncthreads();
  const int column = thread_id();
  float total = 0;
  if (column < width) {
    for (int team = 0; team < teams; ++team)
      total += reinterpret_cast<const float*>(parts)[team * width + column];
    totals[column] = total;
  }
  __syncthreads();
  if (column >= width) return;

  // Measured from one of the totals, the mean of equal ones is exact.
  float deviations = 0;
  for (int i = lane_id(); i < width; i += 32) deviations += totals[i] - totals[0];
  const float mean = totals[0] + sum_over_lanes(deviations) / static_cast<float>(width);
  const float m = total - mean;
  const float s = mean / kNormOffset;
  const float weight = to_float(row.in(layers)[column]);
  row.in(gradients)[column] =
      from_float<WEIGHT>(m * row.norm_weight(layers, column) + s * row.norm_bias(layers, column));
  WEIGHT* const bias = gradients.biases[row.layer];
  if (column == 0 && bias != nullptr) bias[row.channel] = from_float<WEIGHT>(s);
  shares[number * kRows.pitch() + column] = weight * m;
  shares[kSharesOfBias + number * kRows.pitch() + column] = weight * s;
}

/// A block takes 32 columns of one norm's weight, or of its bias if blockIdx.y is 1.
extern "C" __global__ void __launch_bounds__(kNormGradientThreads)
    trimul_norm_gradients(const __grid_constant__ Layers gradients, const float* shares) {
  constexpr int kWarps = kNormGradientThreads / 32;
  __shared__ float parts[kWarps][32];
  const bool is_of_x = blockIdx.x < DIM / 32;
  const bool is_bias = blockIdx.y == 1;
  const int column = 32 * static_cast<int>(blockIdx.x) - (is_of_x ? 0 : DIM) + lane_id();
  const int end = is_of_x ? kRows.projection() : kRows.count();
  wait_for_previous_kernel();

  float sum = 0;
#pragma unroll 8
  for (int row = (is_of_x ? 0 : kRows.projection()) + warp_id(); row < end; row += kWarps)
    sum += shares[(is_bias ? kSharesOfBias : 0) + row * kRows.pitch() + column];
  parts[warp_id()][lane_id()] = sum;
  __syncthreads();
  if (warp_id() != 0) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += parts[warp][lane_id()];
  NORM* const weight = is_of_x ? gradients.norm_weight : gradients.out_norm_weight;
  NORM* const bias = is_of_x ? gradients.norm_bias : gradients.out_norm_bias;
  if (NORM* const out = is_bias ? bias : weight) out[column] = from_float<NORM>(sum);
}

}  // namespace hone::trimul_op
