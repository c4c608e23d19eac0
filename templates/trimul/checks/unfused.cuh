// The pointwise steps of TriMul as it is written on paper; unfused.cpp puts GEMMs between them.
// They share nothing with the fused kernels, which they are there to check.
//
// Constants: REAL, the type of all arithmetic; TYPE, of x; MASK. Hidden values are [channel, pair].
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::trimul_op {

using Real = REAL;

__device__ __forceinline__ Real sigmoid(Real value) { return 1 / (1 + exp(-value)); }

/// z = LayerNorm(x). A warp takes a row.
extern "C" __global__ void unfused_norm(Real* z, const TYPE* x, const Real* weight,
                                        const Real* bias, i64 pairs, int dim, float epsilon) {
  for_each_index(pairs * 32, [&](i64 index) {
    const i64 start = index / 32 * dim;
    const auto at = [&](int d) -> Real { return to_float(x[start + d]); };
    const Real length = static_cast<Real>(dim);
    Real sum = 0;
    for (int d = lane_id(); d < dim; d += 32) sum += at(d);
    const Real mean = sum_over_lanes(sum) / length;
    Real squares = 0;
    for (int d = lane_id(); d < dim; d += 32) squares += (at(d) - mean) * (at(d) - mean);
    const Real scale = 1 / sqrt(sum_over_lanes(squares) / length + epsilon);
    for (int d = lane_id(); d < dim; d += 32)
      z[start + d] = (at(d) - mean) * scale * weight[d] + bias[d];
  });
}

/// values = (values + their biases) * sigmoid(gates + their biases) * mask, which may be null.
extern "C" __global__ void unfused_gate(Real* values, const Real* biases, const Real* gates,
                                        const Real* gate_biases, const MASK* mask, i64 pairs,
                                        int channels) {
  for_each_index(pairs, [&](i64 pair) {
    const Real kept = mask == nullptr ? 1 : to_float(mask[pair]);
    for (int h = 0; h < channels; ++h) {
      const i64 at = h * pairs + pair;
      values[at] = (values[at] + biases[h]) * sigmoid(gates[at] + gate_biases[h]) * kept;
    }
  });
}

/// t = LayerNorm(t), times sigmoid(gates + their biases) if `is_gated`.
extern "C" __global__ void unfused_hidden(Real* t, const Real* weight, const Real* bias,
                                          const Real* gates, const Real* gate_biases, int is_gated,
                                          i64 pairs, int hidden, float epsilon) {
  for_each_index(pairs, [&](i64 pair) {
    const Real length = static_cast<Real>(hidden);
    Real sum = 0;
    for (int h = 0; h < hidden; ++h) sum += t[h * pairs + pair];
    const Real mean = sum / length;
    Real squares = 0;
    for (int h = 0; h < hidden; ++h)
      squares += (t[h * pairs + pair] - mean) * (t[h * pairs + pair] - mean);
    const Real scale = 1 / sqrt(squares / length + epsilon);
    for (int h = 0; h < hidden; ++h) {
      const i64 at = h * pairs + pair;
      const Real gate = is_gated != 0 ? sigmoid(gates[at] + gate_biases[h]) : 1;
      t[at] = ((t[at] - mean) * scale * weight[h] + bias[h]) * gate;
    }
  });
}

/// The rest, on [pair, dim]: y's bias, the gate if `is_gated`, and x if `is_residual`.
extern "C" __global__ void unfused_output(Real* y, const Real* bias, const Real* gates,
                                          const Real* gate_biases, int is_gated, const TYPE* x,
                                          int is_residual, i64 count, int dim) {
  for_each_index(count, [&](i64 at) {
    const Real gate = is_gated != 0 ? sigmoid(gates[at] + gate_biases[at % dim]) : 1;
    y[at] = (y[at] + bias[at % dim]) * gate + (is_residual != 0 ? to_float(x[at]) : 0);
  });
}

}  // namespace hone::trimul_op
