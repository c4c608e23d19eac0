// The form of a layer, and the order in which its kernels hold channels.
//
// Constants: HALF, DIM, HIDDEN, ACTIVATION, CHUNK, COLUMNS and PARTS, as in WeightLayout; WIDTH, a
// head's padded width; BIASED, whether any linear layer has a bias.
#pragma once

#include "pair/kernels/layout.hpp"
#include "pair/kernels/operand_tile.cuh"

namespace hone::pair_op {

constexpr Activation kActivation = Activation::ACTIVATION;
constexpr WeightLayout kWeights{DIM, HIDDEN, kActivation, CHUNK, COLUMNS, PARTS};

// Device code cannot call a method of a constant at run time.
constexpr int kPaddedDim = kWeights.padded_dim();
constexpr int kPasses = kWeights.passes();
constexpr int kChunks = kWeights.chunks();
constexpr int kUpRows = kWeights.up_rows();
constexpr int kChunkBytes = kWeights.chunk_bytes();
constexpr int kFrontChunks = kWeights.front_chunks();
constexpr int kFrontOffset = kWeights.front_offset();
constexpr int kPartBytes = kWeights.part_bytes();
constexpr int kTableOffset = kWeights.table_offset();
constexpr int kNormBias = kWeights.norm_bias();
constexpr int kDownBias = kWeights.down_bias();
constexpr int kUpBias = kWeights.up_bias();
constexpr int kFrontBias = kWeights.front_bias();

/// With SwiGLU, the gate's rows and then as many of the up projection's.
using UpTile = OperandTile<HALF, kUpRows, kPaddedDim>;
using DownTile = OperandTile<HALF, COLUMNS, CHUNK>;
using FrontTile = OperandTile<HALF, kFrontChunk, kPaddedDim>;

/// The channel that a row or a column of a weight tile stands for. Of every 32, a lane's fragments
/// and accumulators then hold 8 neighbours, so it loads and stores them with no help from others.
__device__ __forceinline__ int channel_at(int position) {
  return position / 32 * 32 + position % 8 / 2 * 8 + position % 32 / 8 * 2 + position % 2;
}

}  // namespace hone::pair_op
