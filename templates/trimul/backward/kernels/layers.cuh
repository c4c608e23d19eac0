// TriMul's six linear layers, each with the layer norm in front of it, as kernels take them.
//
// Constants: DIM and HIDDEN; WEIGHT, the type of the linear layers; NORM, that of the layer norms.
#pragma once

#include "common/tile/convert.cuh"
#include "trimul/backward/kernels/layout.hpp"

namespace hone::trimul_op {

constexpr FoldedRows kRows{DIM, HIDDEN};
constexpr int kOutputGate = 4;
constexpr int kOutput = 5;

/// The weights or their gradients, in the order of the op's operands. Vectors may be null.
struct Layers {
  NORM* norm_weight;
  NORM* norm_bias;
  WEIGHT* of_x[5];  ///< The projections of a and b, their gates, and the output gate.
  NORM* out_norm_weight;
  NORM* out_norm_bias;
  WEIGHT* output;
  WEIGHT* biases[6];
};

/// One row of a linear layer.
struct LayerRow {
  int layer;
  int channel;

  /// The layers' rows, numbered one after another.
  __device__ __forceinline__ static LayerRow in_order(int row) {
    if (row < kRows.gate()) return {row / HIDDEN, row % HIDDEN};
    return {kOutputGate + (row - kRows.gate()) / DIM, (row - kRows.gate()) % DIM};
  }

  /// Its number in FoldedRows.
  __device__ __forceinline__ int folded() const {
    constexpr int kRun = kPanel / 2;
    if (layer >= kOutputGate) return kRows.gate() + (layer - kOutputGate) * DIM + channel;
    return (layer % 2 * HIDDEN + channel) / kRun * kPanel + layer / 2 * kRun + channel % kRun;
  }

  __device__ __forceinline__ int width() const { return layer == kOutput ? HIDDEN : DIM; }

  __device__ __forceinline__ WEIGHT* in(const Layers& layers) const {
    return (layer == kOutput ? layers.output : layers.of_x[layer]) + channel * width();
  }

  __device__ __forceinline__ float norm_weight(const Layers& layers, int column) const {
    const NORM* weight = layer == kOutput ? layers.out_norm_weight : layers.norm_weight;
    return weight == nullptr ? 1 : to_float(weight[column]);
  }

  __device__ __forceinline__ float norm_bias(const Layers& layers, int column) const {
    const NORM* bias = layer == kOutput ? layers.out_norm_bias : layers.norm_bias;
    return bias == nullptr ? 0 : to_float(bias[column]);
  }
};

}  // namespace hone::trimul_op
