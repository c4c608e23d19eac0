// What the RWKV-7 plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::rwkv7_op {

constexpr int kHead = 64;

/// The lanes that share a row of wkv's state. It is fixed, so every config sums in one order.
constexpr int kStateLanes = 8;
/// Of one token of one head, in shared memory.
constexpr int kTokenBytes = 6 * kHead * 4;

/// How sigmoid and tanh are found: from ex2 and rcp, or by the tanh instruction alone.
enum class Precision { fine, rough };

enum class Function { identity, relu_square, tanh, sigmoid };

/// Of the kernel that sums a row's own non-zeros.
constexpr int kRowThreads = 256;

/// The inputs that a warp of that kernel lists at a time.
constexpr int kChunk = 256;

/// What a warp of the union kernel multiplies at a time: rows, entries of its list, and columns.
constexpr int kBand = 8;
constexpr int kUnionSpan = 32;
constexpr int kWarpColumns = 64;

/// A block's shared memory starts with this, for the sums that the others of its cluster send.
constexpr int inbox_bytes(int rows, int columns, int cluster) {
  return cluster > 1 ? 16 + 4 * rows * columns : 0;
}

/// After that, the kernel for single rows has each warp's list and each warp's sums.
constexpr int rows_shared_bytes(int columns) {
  return kRowThreads / 32 * (8 * kChunk + 4 * columns);
}

/// Of the union kernel's list, which a block makes in one go.
constexpr int kPlacesForEachThread = 4;
constexpr int union_tally_bytes(int warps) { return 4 * warps * 33; }

/// The places of the depth that each split of the union kernel takes.
constexpr int union_places(int depth, int splits) {
  return (depth + splits * kUnionSpan - 1) / (splits * kUnionSpan) * kUnionSpan;
}

/// Where a sequence's tokens and its state are. With no slot it has no length either.
struct alignas(16) Sequence {
  int first_row;
  int length;
  int slot;
};

}  // namespace hone::rwkv7_op
