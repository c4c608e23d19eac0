// The bias and the mask of 64 keys, as pack_bias.cuh writes them and attention.cuh reads them.
//
// Constants: BIAS, the bias's type.
#pragma once

#include "common/tile/packed.cuh"
#include "pair/kernels/layout.hpp"
#include "pair/kernels/operand_tile.cuh"

namespace hone::pair_op {

/// For 64 queries. Each thread of a warpgroup has its values in the order of its accumulator. Keys
/// past the last have a bias of minus infinity.
struct BiasTile {
  static constexpr int kPerUnit = kUnitBytes / sizeof(BIAS);
  static constexpr int kUnits = kSide / 2 / kPerUnit;
  using Unit = Packed<BIAS, kPerUnit>;

  Unit units[kUnits][kWarpgroupThreads];
};

/// Column r has kMaskMark for each key that row r of a group masks, and else zero. One more step of
/// the product q k' adds that column, so the mask costs the softmax no instruction.
using MaskTile = OperandTile<bf16, kSide, kStepK>;
constexpr float kMaskMark = -0x1p120F;

static_assert(sizeof(MaskTile) == kMaskTileBytes);

}  // namespace hone::pair_op
