// Prepares the down projection over a union of rows, which go in groups of BANDS bands of 16. For
// each chunk of the depth it lists the places where any row of the group is not zero, padded with
// kUnused, and packs the rows' activations step by step as operands for the tensor cores.
//
// A block packs one band of one chunk, and works out the list for itself. That keeps it small
// enough to share an SM with the kernel that follows.
//
// Constants: as in activations.cuh, and BANDS.
#pragma once

#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

constexpr int kGatherWarps = kChunk / 32;

/// `rows` is the chunk of the band's first row, and `count` how many rows there are from there on.
__device__ __forceinline__ void pack_band(u8* step, int band, const u16* list, const Input* rows,
                                          int count, int depth) {
  const int g = lane_id() / 4;
  const int q = lane_id() % 4;
  float elements[2][4];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int offset = list[i % 4 / 2 * 8 + 2 * q + i % 2];
    const int row = i / 4 * 8 + g;
    elements[i / 4][i % 4] = offset != kUnused && row < count
                                 ? activation(to_float(rows[i64{row} * depth + offset]))
                                 : 0;
  }
  Fragment fragment;
  float ups[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float(&four)[4] = elements[half];
    const Scale scale(max_over_lanes<4>(
        fmaxf(fmaxf(fabsf(four[0]), fabsf(four[1])), fmaxf(fabsf(four[2]), fabsf(four[3])))));
    fragment.words[half] = pack<Half>(four[0] * scale.down, four[1] * scale.down);
    fragment.words[2 + half] = pack<Half>(four[2] * scale.down, four[3] * scale.down);
    ups[half] = scale.up;
  }
  auto* const fragments = reinterpret_cast<Fragment*>(step);
  fragments[32 * band + lane_id()] = fragment;
  if (q == 0) reinterpret_cast<float2*>(fragments + 32 * BANDS)[8 * band + g] = {ups[0], ups[1]};
}

/// A bit for each of 8 neighbouring places at which any of a warp's rows is not zero.
__device__ __forceinline__ u32 live_places(const Input* start, int count, int depth) {
  u32 bits = 0;
#pragma unroll
  for (int i = 0; i < BANDS * kBand / kGatherWarps; ++i) {
    const int row = kGatherWarps * i + thread_id() / 32;
    const auto eight =
        row < count ? Packed<Input, 8>::load(start + i64{row} * depth) : Packed<Input, 8>{};
#pragma unroll
    for (int j = 0; j < 8; ++j)
      bits |= (RELU != 0 ? !(eight(j) <= 0) : eight(j) != 0) ? 1U << j : 0;
  }
  return bits;
}

extern "C" __global__ void __launch_bounds__(kChunk, 5)
    rwkv7_gather(u16* lists, u8* steps, const Input* input, int rows, int depth) {
  __shared__ __align__(16) u8 live[kGatherWarps][32];
  __shared__ u16 list[kChunk];
  let_next_kernel_start();
  const int chunks = (depth + kChunk - 1) / kChunk;
  const int band = static_cast<int>(blockIdx.x % BANDS);
  const int listed = static_cast<int>(blockIdx.x / BANDS);
  const int first_row = listed / chunks * BANDS * kBand;
  const int first = listed % chunks * kChunk;
  const Input* const corner = input + i64{first_row} * depth + first;
  const int own_rows = first + 8 * lane_id() < depth ? rows - first_row : 0;
  for (int row = band * kBand + thread_id() / 32; row < min(own_rows, (band + 1) * kBand);
       row += kGatherWarps) {
    prefetch(corner + i64{row} * depth + 8 * lane_id());
  }
  list[thread_id()] = kUnused;
  wait_for_previous_kernel();

  live[thread_id() / 32][lane_id()] = live_places(corner + 8 * lane_id(), own_rows, depth);
  __syncthreads();
  int before = 0;
  int count = 0;
  u32 own = 0;
#pragma unroll
  for (int word = 0; word < kGatherWarps; ++word) {
    u32 bits = 0;
#pragma unroll
    for (const auto& of_warp : live) bits |= reinterpret_cast<const u32*>(of_warp)[word];
    own = word == thread_id() / 32 ? bits : own;
    before = word == thread_id() / 32 ? count : before;
    count += __popc(bits);
  }
  if ((own >> lane_id() & 1) != 0) list[before + __popc(own & lanes_below())] = thread_id();
  __syncthreads();

  if (band == 0) lists[i64{listed} * kChunk + thread_id()] = list[thread_id()];
#pragma unroll
  for (int turn = 0; turn < kStepsPerChunk / kGatherWarps; ++turn) {
    const int step = turn * kGatherWarps + thread_id() / 32;
    if (step * kStep >= count) break;
    pack_band(steps + (i64{listed} * kStepsPerChunk + step) * step_bytes(BANDS), band,
              list + step * kStep, corner + i64{band} * kBand * depth,
              rows - first_row - band * kBand, depth);
  }
}

}  // namespace hone::rwkv7_op
