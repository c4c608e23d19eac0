// What the RWKV-7 plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::rwkv7_op {

constexpr int kHead = 64;

/// The lanes that share a row of wkv's state. It is fixed, so every config sums in one order.
constexpr int kStateLanes = 8;

/// How sigmoid and tanh are found: from ex2 and rcp, or by the tanh instruction alone.
enum class Precision { fine, rough };

enum class Function { relu_square, tanh, sigmoid };

/// Of the kernels that sum a row's own non-zeros, or scale a row.
constexpr int kRowThreads = 256;

/// The union of some rows' non-zeros is listed chunk by chunk, in steps that one mma sums over.
constexpr int kChunk = 256;
constexpr int kStep = 16;
constexpr int kStepsPerChunk = kChunk / kStep;
constexpr int kUnused = 0xFFFF;

/// The rows in one mma.
constexpr int kBand = 16;

/// A step's activations: a fragment for each band, then a scale for each row.
constexpr int step_bytes(int bands) { return bands * kBand * (2 * kStep + 4); }

/// A block loads this many steps between two barriers.
constexpr int kStageSteps = 4;

/// Rows are padded against bank conflicts.
constexpr int value_row_bytes(int columns) { return 2 * columns + 16; }

constexpr int union_stage_bytes(int bands, int columns) {
  return kStageSteps * (kStep * value_row_bytes(columns) + step_bytes(bands));
}

/// For each chunk a block keeps its list, and the numbers of the steps that are in use.
constexpr int kChunkListBytes = 2 * (kChunk + kStepsPerChunk);

/// A block's shared memory starts with this, for the sums that the others of its cluster send.
constexpr int inbox_bytes(int rows, int columns, int cluster) {
  return cluster > 1 ? 16 + 4 * rows * columns : 0;
}

/// After that, the kernel for single rows has each warp's list and each warp's sums.
constexpr int rows_shared_bytes(int columns) {
  return kRowThreads / 32 * (8 * kChunk + 4 * columns);
}

}  // namespace hone::rwkv7_op
