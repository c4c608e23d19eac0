// Prepares the down projection over a union of rows. A block takes one chunk of the depth for BANDS
// bands of 16 rows. It lists the places where any of those rows is not zero, padded with kUnused,
// and packs their activations step by step as operands for the tensor cores (see layout.hpp).
//
// Constants: as in activations.cuh, and BANDS.
#pragma once

#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

__device__ __forceinline__ void pack_band(u8* step, int band, const float* first, int count) {
  const int g = lane_id() / 4;
  const int q = lane_id() % 4;
  Fragment fragment;
  float ups[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float* row = first + (kBand * band + 8 * half + g) * kGatherRowFloats;
    float four[4];
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int at = i / 2 * 8 + 2 * q + i % 2;
      four[i] = at < count ? row[at] : 0;
      largest = fmaxf(largest, fabsf(four[i]));
    }
    const Scale scale(max_over_lanes<4>(largest));
    fragment.words[half] = pack<Half>(four[0] * scale.down, four[1] * scale.down);
    fragment.words[2 + half] = pack<Half>(four[2] * scale.down, four[3] * scale.down);
    ups[half] = scale.up;
  }
  auto* const fragments = reinterpret_cast<Fragment*>(step);
  fragments[32 * band + lane_id()] = fragment;
  if (q == 0) reinterpret_cast<float2*>(fragments + 32 * BANDS)[8 * band + g] = {ups[0], ups[1]};
}

extern "C" __global__ void __launch_bounds__(kChunk* BANDS)
    rwkv7_gather(u16* lists, u8* steps, const Input* input, int rows, int depth) {
  constexpr int kWords = kChunk / 32;
  __shared__ u32 live[BANDS][kWords];
  auto* const gathered = reinterpret_cast<float*>(dynamic_shared());
  const int chunks = (depth + kChunk - 1) / kChunk;
  const int band = thread_id() / kChunk;
  const int offset = thread_id() % kChunk;
  const int index = static_cast<int>(blockIdx.x % chunks) * kChunk + offset;
  const int first_row = (static_cast<int>(blockIdx.x / chunks) * BANDS + band) * kBand;
  const int own_rows = index < depth ? rows - first_row : 0;
  const Input* column = input + i64{first_row} * depth + index;
  let_next_kernel_start();
  if (const int row = offset % kBand; row < own_rows) prefetch(column + i64{row} * depth);
  wait_for_previous_kernel();

  Input inputs[kBand] = {};
#pragma unroll
  for (int row = 0; row < kBand; ++row) {
    if (row < own_rows) inputs[row] = column[i64{row} * depth];
  }
  bool any = false;
#pragma unroll
  for (const Input element : inputs) any |= activation(to_float(element)) != 0;
  const u32 of_warp = __ballot_sync(kAllLanes, any ? 1 : 0);
  if (lane_id() == 0) live[band][offset / 32] = of_warp;
  __syncthreads();

  int count = 0;
  int place = -1;
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    u32 bits = 0;
#pragma unroll
    for (const auto& of_band : live) bits |= of_band[word];
    if (word == offset / 32 && (bits >> lane_id() & 1) != 0)
      place = count + __popc(bits & lanes_below());
    count += __popc(bits);
  }
  u16* const list = lists + i64{blockIdx.x} * kChunk;
  if (band == 0 && offset >= count) list[offset] = kUnused;
  if (band == 0 && place >= 0) list[place] = offset;
#pragma unroll
  for (int row = 0; row < kBand && place >= 0; ++row) {
    gathered[(kBand * band + row) * kGatherRowFloats + place] = activation(to_float(inputs[row]));
  }
  __syncthreads();

  for (int step = offset / 32; step * kStep < count; step += kWords) {
    pack_band(steps + (i64{blockIdx.x} * kStepsPerChunk + step) * step_bytes(BANDS), band,
              gathered + step * kStep, count - step * kStep);
  }
}

}  // namespace hone::rwkv7_op
