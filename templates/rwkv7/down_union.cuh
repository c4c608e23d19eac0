// The down projection on the tensor cores, over just the rows of `value` that rwkv7_gather listed.
// A block takes BANDS bands of rows, COLUMNS columns and one split of the chunks; a warp, 32 of the
// columns. Steps go through a ring of STAGES stages in shared memory.
//
// Constants: as in split_sum.cuh, and BANDS, COLUMNS and STAGES.
#pragma once

#include "rwkv7/split_sum.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = COLUMNS;
constexpr int kRowBytes = value_row_bytes(COLUMNS);
constexpr int kStageBytes = union_stage_bytes(BANDS, COLUMNS);

/// Walks a block's list, and starts the copies for one step after another.
struct StepLoader {
  u8* ring;
  const u16* list;
  int end;  ///< The steps that the list has room for.
  const u8* steps;
  const Half* value;  ///< At the block's first row and column.
  int channels;
  int columns;  ///< That are inside `value`.
  int next = 0;
  int started = 0;

  __device__ __forceinline__ void start_next() {
    while (next < end && list[next * kStep] == kUnused) next = (next | (kStepsPerChunk - 1)) + 1;
    if (next < end) {
      u8* const stage = ring + started % STAGES * kStageBytes;
      const int column = 8 * (thread_id() % (COLUMNS / 8));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = 8 * half + thread_id() / (COLUMNS / 8);
        const int offset = list[next * kStep + row];
        const Half* source =
            value + i64{next / kStepsPerChunk * kChunk + offset} * channels + column;
        copy_async_or_zero(reinterpret_cast<uint4*>(stage + row * kRowBytes + 2 * column),
                           reinterpret_cast<const uint4*>(source),
                           offset != kUnused && column < columns);
      }
#pragma unroll
      for (int first = 0; first < step_bytes(BANDS); first += 16 * kThreads) {
        if (const int at = first + 16 * thread_id(); at < step_bytes(BANDS))
          copy_async(stage + kStep * kRowBytes + at, steps + next * step_bytes(BANDS) + at);
      }
      ++next;
      ++started;
    }
    commit_copies();
  }
};

/// Each step has its own scales. Adding its products apart also rounds them better than mma does.
__device__ __forceinline__ void add_step(Accumulator<32> (&sums)[BANDS], const u8* stage,
                                         int warp) {
  const u8* row = stage + lane_id() % 16 * kRowBytes + 64 * warp + lane_id() / 16 * 16;
  const Fragment values[2] = {load_matrices_transposed(row), load_matrices_transposed(row + 32)};
  const auto* fragments = reinterpret_cast<const Fragment*>(stage + kStep * kRowBytes);
#pragma unroll
  for (int band = 0; band < BANDS; ++band) {
    const Fragment activations = fragments[32 * band + lane_id()];
    const float2 up =
        reinterpret_cast<const float2*>(fragments + 32 * BANDS)[8 * band + lane_id() / 4];
#pragma unroll
    for (int tile = 0; tile < 4; ++tile) {
      const u32* words = values[tile / 2].words + tile % 2 * 2;
      float products[4] = {};
      mma<Half>(products, activations, words[0], words[1]);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sums[band][tile][i] = fmaf(products[i], i < 2 ? up.x : up.y, sums[band][tile][i]);
    }
  }
}

/// It asks for its first `guessed_rows` rows of `value` before it knows whether they are needed.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rwkv7_down_union(Half* out, float* partial, const u16* lists, const u8* steps,
                     const Half* value, int rows, int channels, int depth, int splits,
                     int guessed_rows) {
  using Sum = SplitSum<kBand * BANDS, COLUMNS>;
  u8* const ring = dynamic_shared() + Sum::kSharedBytes;
  auto* const list = reinterpret_cast<u16*>(ring + STAGES * kStageBytes);
  let_next_kernel_start();
  const Sum sum(out, partial, rows, channels, splits);
  const int warp = warp_id();
  const int chunks = (depth + kChunk - 1) / kChunk;
  const int first_chunk = sum.split * chunks / splits;
  const int own_chunks = (sum.split + 1) * chunks / splits - first_chunk;
  const i64 first_listed = i64{sum.first_row / (kBand * BANDS)} * chunks + first_chunk;
  StepLoader loader{ring,
                    list,
                    own_chunks * kStepsPerChunk,
                    steps + first_listed * kStepsPerChunk * step_bytes(BANDS),
                    value + i64{first_chunk} * kChunk * channels + sum.first_column,
                    channels,
                    min(COLUMNS, channels - sum.first_column)};
  for (int row = warp; row < min(guessed_rows, depth - first_chunk * kChunk);
       row += kThreads / 32) {
    warp_prefetch(loader.value + i64{row} * channels, 2 * loader.columns);
  }
  wait_for_previous_kernel();

  for (int at = 8 * thread_id(); at < own_chunks * kChunk; at += 8 * kThreads)
    copy_async(list + at, lists + first_listed * kChunk + at);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; ++stage) loader.start_next();
  Accumulator<32> sums[BANDS] = {};
#pragma unroll 1
  for (int step = 0; step < loader.started; ++step) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();
    loader.start_next();
    add_step(sums, ring + step % STAGES * kStageBytes, warp);
  }

  const auto place_of = [](int pair) {
    const int i = pair / kThreads;
    const int thread = pair % kThreads;
    return Place{i / 8 * kBand + i % 2 * 8 + thread % 32 / 4,
                 thread / 32 * 32 + i / 2 % 4 * 8 + thread % 4 * 2};
  };
#pragma unroll
  for (int i = 0; i < 8 * BANDS; ++i) {
    const float* pair = &sums[i / 8][i / 2 % 4][i % 2 * 2];
    sum.put(i * kThreads + thread_id(), {pair[0], pair[1]}, place_of);
  }
  sum.finish(place_of);
}

}  // namespace hone::rwkv7_op
