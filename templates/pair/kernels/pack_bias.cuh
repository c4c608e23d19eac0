// Puts the attention's bias and mask into the tiles of logit_tiles.cuh.
//
//   bias        [samples, heads, queries, keys], or with `transposes_bias` [.., keys, queries]
//   mask        [samples, n, keys], or with `transposes_mask` [samples, keys, n]
//   bias_tiles  [samples, heads, key tiles, query tiles]
//   mask_tiles  [samples, groups of ROWS rows, key tiles]
//
// Constants: as in logit_tiles.cuh; FROM and MASK, the types that it reads; MASKED and ROWS.
#include "pair/kernels/logit_tiles.cuh"

namespace hone::pair_op {

template <class Value>
__device__ __forceinline__ void pack_bias_tile(BiasTile& tile, Value value) {
  const int query = thread_id() / 32 * kWarpRows + lane_id() / 4;
  // All before the first store, which the compiler must assume to change the bias.
  BiasTile::Unit units[BiasTile::kUnits];
#pragma unroll
  for (int unit = 0; unit < BiasTile::kUnits; ++unit) {
    units[unit] = BiasTile::Unit::of([&](int within) {
      const int i = unit * BiasTile::kPerUnit + within;
      return value(query + i / 2 % 2 * 8, i / 4 * 8 + lane_id() % 4 * 2 + i % 2);
    });
  }
#pragma unroll
  for (int unit = 0; unit < BiasTile::kUnits; ++unit) tile.units[unit][thread_id()] = units[unit];
}

template <class IsMasked>
__device__ __forceinline__ void pack_mask_tile(u8* tile, IsMasked is_masked) {
  const int key = thread_id() / 2;
  const int first = thread_id() % 2 * 8;
  Packed<bf16, 8>::of([&](int row) {
    return row < ROWS && first == 0 && is_masked(row, key) ? kMaskMark : 0;
  }).store(reinterpret_cast<bf16*>(tile + MaskTile::offset(key, first)));
}

/// A block makes one tile.
extern "C" __global__ void __launch_bounds__(kWarpgroupThreads)
    pair_pack_bias(BiasTile* bias_tiles, u8* mask_tiles, const FROM* bias, const MASK* mask,
                   int bias_tile_count, int n, int queries, int keys, int transposes_bias,
                   int transposes_mask) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const int key_tiles = pieces(keys, kSide);
  const auto tile = static_cast<int>(blockIdx.x);
  if (tile < bias_tile_count) {
    const int query_tiles = pieces(queries, kSide);
    const int first_query = tile % query_tiles * kSide;
    const int first_key = tile / query_tiles % key_tiles * kSide;
    const FROM* plane = bias + i64{tile / query_tiles / key_tiles} * queries * keys;
    const int query_step = transposes_bias != 0 ? 1 : keys;
    const int key_step = transposes_bias != 0 ? queries : 1;
    pack_bias_tile(bias_tiles[tile], [&](int down, int across) {
      // Places past the end read the last one, since behind branches the loads would go one by one.
      const int query = min(first_query + down, queries - 1);
      const int key = min(first_key + across, keys - 1);
      const float given = to_float(plane[query * query_step + key * key_step]);
      return first_key + across < keys ? given : __uint_as_float(0xFF800000U);
    });
  } else if constexpr (MASKED != 0) {
    const int index = tile - bias_tile_count;
    const int groups = pieces(n, ROWS);
    const int first_key = index % key_tiles * kSide;
    const int first_row = index / key_tiles % groups * ROWS;
    const i64 sample = i64{index / key_tiles / groups} * n * keys;
    pack_mask_tile(mask_tiles + i64{index} * kMaskTileBytes, [&](int down, int across) {
      const int row = first_row + down;
      const int key = first_key + across;
      return mask != nullptr && row < n && key < keys &&
             to_float(mask[sample + (transposes_mask != 0 ? key * n + row : row * keys + key)]) ==
                 0;
    });
  }
}

}  // namespace hone::pair_op
