// The layer norms and gates of the kernels that stream pairs, on values in an accumulator's layout.
//
// Constants: as in pair_stream.cuh.
#pragma once

#include "common/tile/row_norm.cuh"
#include "trimul/kernels/pair_stream.cuh"

namespace hone::trimul_op {

/// This lane's two neighbours in an octet of an array that has a float for each channel.
__device__ __forceinline__ float channel_value(const float* values, int octet, int i) {
  const float2 pair = reinterpret_cast<const float2*>(values)[4 * octet + lane_id() % 4];
  return i % 2 == 0 ? pair.x : pair.y;
}

/// The layer norm of a thread's two rows, without its weight and bias.
struct PairNorm {
  float pivots[2];
  RowNorm norms[2];

  /// Of the row of value(octet, i) that `half` names. Padding becomes zeros, even with no epsilon.
  template <int kWidth, class Value>
  __device__ __forceinline__ void measure(int half, bool is_real, float epsilon, Value value) {
    pivots[half] = __shfl_sync(kAllLanes, value(0, 2 * half), lane_id() / 4 * 4);
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) visit(value(i / 2, 2 * half + i % 2) - pivots[half]);
    };
    const RowNorm measured = RowNorm::of<1>(for_each, kWidth, epsilon);
    norms[half] = is_real ? measured : RowNorm{0, 0};
  }

  __device__ __forceinline__ float operator()(float value, int i, float offset = -0.0F) const {
    return RowNorm{norms[i / 2].scale, norms[i / 2].shift + offset}(value - pivots[i / 2]);
  }
};

/// Puts value(octet, i) into one of a thread's two rows.
template <class Half, int kSteps, class Value>
__device__ __forceinline__ void put_row(RegisterTile<Half, kSteps>& rows, int half, Value value) {
#pragma unroll
  for (int octet = 0; octet < 2 * kSteps; ++octet)
    rows.put(octet / 2, octet % 2 * 2 + half, {value(octet, 2 * half), value(octet, 2 * half + 1)});
}

/// Puts the normalised value(octet, i), plus `offset`, into `rows`.
template <class Half, int kSteps, class Value>
__device__ __forceinline__ PairNorm normalise(RegisterTile<Half, kSteps>& rows,
                                              const bool (&is_real)[2], float epsilon, float offset,
                                              Value value) {
  PairNorm norm;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    norm.measure<kSteps * kStepK>(half, is_real[half], epsilon, value);
    put_row(rows, half, [&](int octet, int i) { return norm(value(octet, i), i, offset); });
  }
  return norm;
}

/// The same for the next rows in the slots.
template <class Half, int kSteps, int kSlots>
__device__ __forceinline__ PairNorm take_normalised(RegisterTile<Half, kSteps>& rows,
                                                    Queue<Slot, kSlots>& slots, int warp,
                                                    const bool (&is_real)[2], float epsilon,
                                                    float offset = -0.0F) {
  Panel<Activation> x[kSteps / kPanelSteps];
#pragma unroll
  for (Panel<Activation>& panel : x) panel = take_rows(slots, warp);
  return normalise(rows, is_real, epsilon, offset, [&](int octet, int i) {
    return x[octet / kPanelOctets](octet % kPanelOctets, i);
  });
}

/// Of a sum that is already times -log2(e). It keeps its relative accuracy however nearly the gate
/// is shut.
__device__ __forceinline__ float sigmoid_of_scaled(float sum) {
  return fast_reciprocal(1 + fast_exp2(sum));
}

__device__ __forceinline__ float sigmoid(float sum) {
  return sigmoid_of_scaled(-1.44269504F * sum);
}

__device__ __forceinline__ void start_at_zero(Accumulator<kPanel>& acc) {
#pragma unroll
  for (int i = 0; i < kPanel / 2; ++i) acc[i / 4][i % 4] = 0;
}

/// Starts an accumulator at the biases of its 64 columns.
__device__ __forceinline__ void start_at(Accumulator<kPanel>& acc, const float* biases) {
#pragma unroll
  for (int i = 0; i < kPanel / 2; ++i) acc[i / 4][i % 4] = channel_value(biases, i / 4, i % 4);
}

}  // namespace hone::trimul_op
