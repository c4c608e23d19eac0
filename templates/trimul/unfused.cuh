// The pointwise steps of TriMul as it is written on paper; unfused.cpp puts GEMMs between them.
// They share nothing with the fused kernels, which they are there to check.
//
// Constants: REAL, the type of all arithmetic. Hidden values are [channel, pair].
#include "common/warp.cuh"

namespace hone::trimul_op {

using Real = REAL;
constexpr Real kNormEpsilon = static_cast<Real>(1e-5);

__device__ __forceinline__ Real sigmoid(Real value) { return 1 / (1 + exp(-value)); }

/// z = LayerNorm(x). A warp takes a row.
extern "C" __global__ void unfused_norm(Real* z, const float* x, const float* weight,
                                        const float* bias, i64 pairs, int dim) {
  for_each_index(pairs * 32, [&](i64 index) {
    const i64 start = index / 32 * dim;
    const Real length = static_cast<Real>(dim);
    Real sum = 0;
    for (int d = lane_id(); d < dim; d += 32) sum += x[start + d];
    const Real mean = sum_over_lanes(sum) / length;
    Real squares = 0;
    for (int d = lane_id(); d < dim; d += 32) {
      squares += (x[start + d] - mean) * (x[start + d] - mean);
    }
    const Real scale = 1 / sqrt(sum_over_lanes(squares) / length + kNormEpsilon);
    for (int d = lane_id(); d < dim; d += 32) {
      z[start + d] = (x[start + d] - mean) * scale * weight[d] + bias[d];
    }
  });
}

/// values *= sigmoid(gates) * mask.
extern "C" __global__ void unfused_gate(Real* values, const Real* gates, const float* mask,
                                        i64 pairs, int channels) {
  for_each_index(pairs, [&](i64 pair) {
    const Real kept = mask == nullptr ? 1 : mask[pair];
    for (i64 at = pair; at < channels * pairs; at += pairs) values[at] *= sigmoid(gates[at]) * kept;
  });
}

/// t = LayerNorm(t) * sigmoid(gates).
extern "C" __global__ void unfused_norm_gate(Real* t, const Real* gates, const float* weight,
                                             const float* bias, i64 pairs, int hidden) {
  for_each_index(pairs, [&](i64 pair) {
    const Real length = static_cast<Real>(hidden);
    Real sum = 0;
    for (int h = 0; h < hidden; ++h) sum += t[h * pairs + pair];
    const Real mean = sum / length;
    Real squares = 0;
    for (int h = 0; h < hidden; ++h) {
      squares += (t[h * pairs + pair] - mean) * (t[h * pairs + pair] - mean);
    }
    const Real scale = 1 / sqrt(squares / length + kNormEpsilon);
    for (int h = 0; h < hidden; ++h) {
      const i64 at = h * pairs + pair;
      t[at] = ((t[at] - mean) * scale * weight[h] + bias[h]) * sigmoid(gates[at]);
    }
  });
}

}  // namespace hone::trimul_op
