// Where the input has more range than the fp16 operands, those are SCALED: each is held in a unit,
// a power of two that brings its largest possible value near the top of fp16's range.
#pragma once

#include "common/tile/convert.cuh"
#include "pair/kernels/layout.hpp"

namespace hone::pair_op {

/// The floor keeps a product of two units in range, even where the weights are all zero.
__device__ __forceinline__ float unit_for(float largest) {
  return power_of_two_below(fmaxf(largest, 0x1p-40F)) * 0x1p-14F;
}

/// What 1 stands for in a plane of q, of k and of v.
struct PlaneUnits {
  float q;
  float k;
  float v;
};

/// What a layer's kernels multiply each kind of accumulator by.
struct LayerFactors {
  float activated;  ///< For the activation's true argument.
  float linear;     ///< For the hidden values' unit.
  float output;     ///< For the true result.
  float pair_bias;  ///< For the true bias.
  float heads[3];   ///< For the units of q, k and v.
  PlaneUnits planes;
};

static_assert(sizeof(PlaneUnits) == kPlaneUnitsBytes && sizeof(LayerFactors) == kFactorsBytes);

/// Of a linear layer's rows, or of some of them.
struct LinearBounds {
  float weight;
  float output;  ///< For any x, if the layer follows the norm.
};

}  // namespace hone::pair_op
