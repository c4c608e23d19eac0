// Tiles of V that keep fp32's range, for matrices whose rows differ too much in size for fp16.
//
// A wide tile lies as a packed tile of two parts does, but where that has the two parts of a pair
// of elements, it has the two floats. They too are times kPackedScale.
#pragma once

#include "qr/kernels/warp_tile.cuh"

namespace hone::qr_op {

constexpr int kPartWords = packed_tile_bytes(1) / 4;

/// As store_packed().
template <class Value>
__device__ __forceinline__ void store_wide(u8* packed, Value value) {
  float* own = reinterpret_cast<float*>(packed) + lane_id();
  for_each_element(
      [&](int t, int s, int e) { own[kPartWords * e + 32 * (4 * t + s)] = value(t, s, e); });
}

/// Turns a packed tile of two parts into a wide one.
__device__ __forceinline__ void widen(u8* packed) {
#pragma unroll 1
  for (int at = lane_id(); at < kPartWords; at += 32) {
    u32* word = reinterpret_cast<u32*>(packed) + at;
    const float2 high = unpack<f16>(word[0]);
    const float2 low = unpack<f16>(word[kPartWords]);
    auto* pair = reinterpret_cast<float*>(word);
    pair[0] = high.x + low.x;
    pair[kPartWords] = high.y + low.y;
  }
  __syncwarp();
}

/// Of one column, the rows that this lane has of any tile, in the order (t, e).
__device__ __forceinline__ void load_wide_column(float (&rows)[8], const u8* wide, int column) {
  const float* own = reinterpret_cast<const float*>(wide) + 4 * column + (lane_id() & 3);
#pragma unroll
  for (int i = 0; i < 8; ++i) rows[i] = own[kPartWords * (i % 2) + 4 * kSide * (i / 2)];
}

}  // namespace hone::qr_op
