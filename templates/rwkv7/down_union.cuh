// The down projection on the tensor cores, over just the rows of `value` that rwkv7_gather listed.
// A block takes BANDS bands of rows, COLUMNS columns and one split of the chunks; a warp, 32 of the
// columns. Steps go through a ring of STAGES stages in shared memory, a few to a stage.
//
// Constants: as in split_sum.cuh, and BANDS, COLUMNS and STAGES.
#pragma once

#include "rwkv7/split_sum.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = COLUMNS;
constexpr int kRowBytes = value_row_bytes(COLUMNS);
constexpr int kStageBytes = union_stage_bytes(BANDS, COLUMNS);

constexpr int kStepValueBytes = kStep * kRowBytes;
constexpr int kLanesAcross = COLUMNS / 8;

/// A block's part of the lists, and the copies of the steps that are in use.
struct StepLoader {
  u8* ring;
  u16* list;
  u16* in_use;  ///< The steps' numbers.
  const u8* steps;
  const Half* value;  ///< At the block's first row and column.
  int channels;
  int columns;  ///< That are inside `value`.
  int count = 0;

  /// The whole block calls this.
  __device__ __forceinline__ void read_lists(const u16* lists, int chunks) {
    for (int at = 8 * thread_id(); at < chunks * kChunk; at += 8 * kThreads)
      copy_async(list + at, lists + at);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
#pragma unroll 4
    for (int first = 0; first < chunks * kStepsPerChunk; first += 32) {
      const int step = first + lane_id();
      const bool is_used = step < chunks * kStepsPerChunk && list[step * kStep] != kUnused;
      const u32 used = __ballot_sync(kAllLanes, is_used ? 1 : 0);
      if (is_used && thread_id() < 32) in_use[count + __popc(used & lanes_below())] = step;
      count += __popc(used);
    }
    __syncthreads();
  }

  __device__ __forceinline__ u8* stage(int number) const {
    return ring + number % STAGES * kStageBytes;
  }

  /// Each eighth of the block takes half a step, and each thread 8 columns of that.
  __device__ __forceinline__ void start(int number) const {
    static_assert(2 * kStageSteps * kLanesAcross == kThreads);
    const int own_step = thread_id() / (2 * kLanesAcross);
    if (const int at = number * kStageSteps + own_step; at < count) {
      const int step = in_use[at];
      const int first = thread_id() / kLanesAcross % 2 * 8;
      const int column = 8 * (thread_id() % kLanesAcross);
      const auto offsets =
          Packed<Half, 8>::load(reinterpret_cast<const Half*>(list + step * kStep + first));
      const Half* const chunk = value + i64{step / kStepsPerChunk * kChunk} * channels + column;
      u8* const place = stage(number) + own_step * (kStageBytes / kStageSteps);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const u32 offset = offsets.words[i / 2] >> i % 2 * 16 & 0xFFFF;
        copy_async_or_zero(reinterpret_cast<uint4*>(place + (first + i) * kRowBytes + 2 * column),
                           reinterpret_cast<const uint4*>(chunk + offset % kChunk * channels),
                           offset != kUnused && column < columns);
      }
#pragma unroll
      for (int from = 0; from < step_bytes(BANDS); from += 32 * kLanesAcross) {
        const int byte = from + 16 * (thread_id() % (2 * kLanesAcross));
        if (byte < step_bytes(BANDS))
          copy_async(place + kStepValueBytes + byte, steps + step * step_bytes(BANDS) + byte);
      }
    }
    commit_copies();
  }
};

/// Each step has its own scales. Adding its products apart also rounds them better than mma does.
__device__ __forceinline__ void add_step(Accumulator<32> (&sums)[BANDS], const u8* step, int warp) {
  const u8* row = step + lane_id() % 16 * kRowBytes + 64 * warp + lane_id() / 16 * 16;
  const Fragment values[2] = {load_matrices_transposed(row), load_matrices_transposed(row + 32)};
  const auto* fragments = reinterpret_cast<const Fragment*>(step + kStepValueBytes);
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
extern "C" __global__ void __maxnreg__(BANDS <= 2 ? 128 : 224)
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
                    list + own_chunks * kChunk,
                    steps + first_listed * kStepsPerChunk * step_bytes(BANDS),
                    value + i64{first_chunk} * kChunk * channels + sum.first_column,
                    channels,
                    min(COLUMNS, channels - sum.first_column)};
  for (int row = warp; row < min(guessed_rows, depth - first_chunk * kChunk);
       row += kThreads / 32) {
    warp_prefetch(loader.value + i64{row} * channels, 2 * loader.columns);
  }
  wait_for_previous_kernel();

  loader.read_lists(lists + first_listed * kChunk, own_chunks);
#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; ++stage) loader.start(stage);
  Accumulator<32> sums[BANDS] = {};
#pragma unroll 1
  for (int stage = 0; stage * kStageSteps < loader.count; ++stage) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();
    loader.start(stage + STAGES - 1);
    const auto add = [&](int step) {
      add_step(sums, loader.stage(stage) + step * (kStageBytes / kStageSteps), warp);
    };
    // With many bands one step has enough to overlap, and registers for no more.
    if (const int left = min(loader.count - stage * kStageSteps, kStageSteps);
        BANDS <= 2 && left == kStageSteps) {
#pragma unroll
      for (int step = 0; step < kStageSteps; ++step) add(step);
    } else {
#pragma unroll 1
      for (int step = 0; step < left; ++step) add(step);
    }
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
