// Finds the bounds from which pack_weights.cuh chooses a layer's units.
//
// Block (part, linear) is one warp. It takes every kBoundParts-th row of one linear layer.
//
// Constants: as in pack_weights.cuh.
#include "common/tile/reduce.cuh"
#include "pair/kernels/form.cuh"
#include "pair/kernels/units.cuh"

namespace hone::pair_op {

constexpr int kRealHidden = HIDDEN / WIDTH * HEAD_WIDTH;

struct LinearRows {
  const WEIGHT* weight;
  const WEIGHT* bias;
  int count;
};

/// The last layer does not follow the norm.
__device__ __forceinline__ void bound_rows(u8* packed, const NORM* norm_weight,
                                           const NORM* norm_bias, const LinearRows& rows) {
  const bool is_last = blockIdx.y + 1 == gridDim.y;
  const int inputs = is_last ? kRealHidden : DIM;
  LinearBounds bounds{};
  for (auto row = static_cast<int>(blockIdx.x); rows.weight != nullptr && row < rows.count;
       row += kBoundParts) {
    float squares = 0;
    float shift = lane_id() == 0 && rows.bias != nullptr ? to_float(rows.bias[row]) : 0;
#pragma unroll 4
    for (int input = lane_id(); input < inputs; input += 32) {
      float weight = to_float(rows.weight[row * inputs + input]);
      bounds.weight = fmaxf(bounds.weight, fabsf(weight));
      if (is_last) continue;
      if (norm_bias != nullptr) shift += weight * to_float(norm_bias[input]);
      if (norm_weight != nullptr) weight *= to_float(norm_weight[input]);
      squares += weight * weight;
    }
    // By Cauchy-Schwarz: a normalised row is at most sqrt(DIM) long.
    const float reach = sqrtf(DIM * sum_over_lanes(squares)) + fabsf(sum_over_lanes(shift));
    bounds.output = fmaxf(bounds.output, reach);
  }
  bounds.weight = max_over_lanes(bounds.weight);
  auto* parts = reinterpret_cast<LinearBounds*>(packed + kBoundsOffset);
  if (lane_id() == 0) parts[blockIdx.y * kBoundParts + blockIdx.x] = bounds;
}

extern "C" __global__ void pair_bound_transition(u8* packed, const NORM* norm_weight,
                                                 const NORM* norm_bias, const WEIGHT* gate,
                                                 const WEIGHT* gate_bias, const WEIGHT* up,
                                                 const WEIGHT* up_bias, const WEIGHT* down,
                                                 const WEIGHT* down_bias) {
  const LinearRows layers[] = {
      {gate, gate_bias, kRealHidden}, {up, up_bias, kRealHidden}, {down, down_bias, DIM}};
  bound_rows(packed, norm_weight, norm_bias, layers[blockIdx.y]);
}

extern "C" __global__ void pair_bound_attention(
    u8* packed, const NORM* norm_weight, const NORM* norm_bias, const WEIGHT* pair,
    const WEIGHT* pair_bias, const WEIGHT* query, const WEIGHT* query_bias, const WEIGHT* key,
    const WEIGHT* key_bias, const WEIGHT* value, const WEIGHT* value_bias, const WEIGHT* gate,
    const WEIGHT* gate_bias, const WEIGHT* out, const WEIGHT* out_bias) {
  const LinearRows layers[] = {{pair, pair_bias, HIDDEN / WIDTH}, {query, query_bias, kRealHidden},
                               {key, key_bias, kRealHidden},      {value, value_bias, kRealHidden},
                               {gate, gate_bias, kRealHidden},    {out, out_bias, DIM}};
  bound_rows(packed, norm_weight, norm_bias, layers[blockIdx.y]);
}

}  // namespace hone::pair_op
