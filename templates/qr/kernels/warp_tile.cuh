// A 32x32 tile that one warp holds in registers, and its products on the tensor cores.
//
// Lane 4g + q holds rows 8t + 2q + e of columns 8s + g, for t and s below 4 and e below 2. That
// is the transpose in the layout of an mma's accumulator, and also, once narrowed, of either
// operand.
//
// A packed tile is fp16 times kPackedScale: 16 blocks of 8x8 in the order (t, s), each column by
// column. With two parts, what rounding left follows in the same form, and a product is then three
// mmas with 22 bits of each operand.
#pragma once

#include "common/mma/warp.cuh"
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

/// Keeps the second part of a small element clear of fp16's subnormals.
constexpr int kPackedExponent = 8;
constexpr float kPackedScale = 1 << kPackedExponent;
constexpr int kBlockBytes = 128;

struct Tile {
  Accumulator<kSide> halves[2];  ///< Of 16 columns each.

  __device__ __forceinline__ float& at(int t, int s, int e) {
    return halves[s / 2][t][s % 2 * 2 + e];
  }
  __device__ __forceinline__ float at(int t, int s, int e) const {
    return halves[s / 2][t][s % 2 * 2 + e];
  }
};

__device__ __forceinline__ int tile_row(int t, int e) { return 8 * t + 2 * (lane_id() & 3) + e; }
__device__ __forceinline__ int tile_column(int s) { return 8 * s + (lane_id() >> 2); }

/// Calls visit(t, s, e) for each of a lane's elements.
template <class Visit>
__device__ __forceinline__ void for_each_element(Visit visit) {
#pragma unroll
  for (int i = 0; i < 32; ++i) visit(i / 8, i % 4, i / 4 % 2);
}

/// An operand of an mma, and what rounding it left. With one part the latter goes unused.
using Split = RegisterTile<f16, 1, 2>;

/// Packs value(t, s, e), which is already times kPackedScale.
template <int kParts, class Value>
__device__ __forceinline__ void store_packed(u8* packed, Value value) {
  u32* own = reinterpret_cast<u32*>(packed) + lane_id();
#pragma unroll
  for (int block = 0; block < 16; ++block) {
    u32 parts[kParts];
    split_pair<f16>(parts, {value(block / 4, block % 4, 0), value(block / 4, block % 4, 1)});
    own[32 * block] = parts[0];
    if constexpr (kParts == 2) own[32 * (16 + block)] = parts[1];
  }
}

/// The 16x16 block of a packed tile in shared memory, or of its transpose, at (`step`, `pair`).
template <int kParts, bool kTransposed>
__device__ __forceinline__ Split right_operand(const u8* packed, int step, int pair) {
  const auto offset = [](int down, int across) {
    return (kTransposed ? 4 * across + down : 4 * down + across) * kBlockBytes;
  };
  // With the lane's part first, the rest is an immediate.
  const u8* row = packed + (offset(lane_id() / 8 % 2, lane_id() / 16) + lane_id() % 8 * 16);
  row += offset(2 * step, 2 * pair);
  Split right{};
#pragma unroll
  for (int part = 0; part < kParts; ++part, row += packed_tile_bytes(1)) {
    right.fragments[part][0] = kTransposed ? load_matrices_transposed(row) : load_matrices(row);
  }
  return right;
}

/// acc += P' tile, or P tile if kTransposed, for kHalves halves of a tile and a packed tile P.
template <int kParts, bool kTransposed, int kHalves>
__device__ __forceinline__ void add_product(Accumulator<kSide>* acc, const u8* packed,
                                            const Accumulator<kSide>* halves, float scale = 1) {
#pragma unroll
  for (int step = 0; step < 2; ++step) {
    const Split rights[2] = {right_operand<kParts, kTransposed>(packed, step, 0),
                             right_operand<kParts, kTransposed>(packed, step, 1)};
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      const auto left = Split::of(halves[half], step, scale);
#pragma unroll
      for (int t = 0; t < 4; ++t) split_product<kParts>(acc[half][t], left, rights[t / 2], t % 2);
    }
  }
}

/// tile -= P weights / kPackedScale, with `weights` by half and step. The tensor cores round their
/// results toward zero, so adding onto the tile itself would shrink it a little with every panel.
template <int kParts>
__device__ __forceinline__ void subtract_product(Tile& tile, const u8* packed,
                                                 const Split (&weights)[2][2]) {
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    float acc[4][4] = {};
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const Split right = right_operand<kParts, true>(packed, step, pair);
#pragma unroll
      for (int i = 0; i < 4; ++i) split_product<kParts>(acc[i], weights[i / 2][step], right, i % 2);
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      tile.halves[i / 8][2 * pair + i / 4 % 2][i % 4] -= acc[i / 4][i % 4] * (1 / kPackedScale);
    }
  }
}

}  // namespace hone::qr_op
