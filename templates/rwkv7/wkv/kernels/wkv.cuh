// The RWKV-7 recurrence. A block takes some rows of one head of one sequence, and keeps them in
// registers over all the tokens. So for one token it streams the state once, and for many tokens of
// few sequences there are still several blocks to a head.
//
// Tokens go through shared memory in chunks, and the next is on its way while this one is worked
// on. Each step waits for the last, so with few blocks a run is bound by that chain. Further warps
// can then make the chunks, in the cycles that the chain leaves idle.
//
// Constants: TYPE, STATE and OUT; THREADS that hold the state; ROWS for each; LOADERS, the further
// threads, or 0; SCALED, if k and v come divided by powers of two, and so do the outputs.
#pragma once

#include "rwkv7/wkv/kernels/state_rows.cuh"

namespace hone::rwkv7_op {

static_assert(sizeof(Token) == kTokenBytes);

constexpr int kChunkTokens = (LOADERS > 0 ? LOADERS : THREADS) / kStateLanes;
constexpr int kBlockRows = THREADS / kStateLanes * ROWS;
constexpr int kBlockThreads = THREADS + LOADERS;
/// As many as fit an SM with nothing spilt. Fewer rows take longer runs, which need more registers.
constexpr int kResidentThreads = ROWS < 4 ? 384 : ROWS < 8 ? 512 : kBlockThreads;

/// Brings a thread's share of each chunk: four channels from each half of one token, so that a
/// warp's stores meet no bank twice.
class ChunkLoader {
 public:
  static constexpr int kInputs = 6;

  /// `inputs` are in Token's order, and `start` is where the head's first token is in each.
  __device__ __forceinline__ ChunkLoader(const TYPE* const (&inputs)[kInputs], i64 start,
                                         int channels, int tokens, int thread)
      : own_token_(thread / kStateLanes),
        first_channel_(4 * (thread % kStateLanes)),
        channels_(channels),
        tokens_(tokens),
        start_(start + first_channel_),
        inputs_(inputs) {}

  /// Starts to read the chunk from token `first`.
  __device__ __forceinline__ void fetch(int first) {
    if (own_token_ >= tokens_ - first) return;
    const i64 at = start_ + i64{first + own_token_} * channels_;
#pragma unroll
    for (int half = 0; half < 2 * kInputs; ++half)
      coming_[half] = Packed<TYPE, 4>::load(inputs_[half / 2] + at + half % 2 * kHead / 2);
  }

  __device__ __forceinline__ void deliver(int first, Token* chunk) const {
    if (own_token_ >= tokens_ - first) return;
    float* const own = reinterpret_cast<float*>(chunk + own_token_) + first_channel_;
#pragma unroll
    for (int half = 0; half < 2 * kInputs; ++half) {
      Packed<float, 4>::of([&](int i) {
        return half / 2 == kDecayInput ? loss_of(coming_[half](i)) : coming_[half](i);
      }).store(own + half * kHead / 2);
    }
  }

 private:
  static constexpr int kDecayInput = 1;

  int own_token_;
  int first_channel_;
  int channels_;
  int tokens_;
  i64 start_;
  const TYPE* const (&inputs_)[kInputs];
  Packed<TYPE, 4> coming_[2 * kInputs] = {};
};

/// It reads `sequences` only if `even_tokens` is 0, and then before the previous kernel has ended.
/// With SCALED, `exponents` has those of k and v.
extern "C" __global__ void __launch_bounds__(kBlockThreads, kResidentThreads / kBlockThreads)
    rwkv7_wkv(OUT* out, const TYPE* r, const TYPE* d, const TYPE* k, const TYPE* v,
              const TYPE* neg_u, const TYPE* u_a, STATE* state, const Sequence* sequences,
              const int* exponents, i64 slot_size, int channels, int even_tokens) {
  const u32 head = blockIdx.x / (kHead / kBlockRows);
  const u32 heads = channels / kHead;
  const auto number = static_cast<int>(head / heads);
  const Sequence sequence =
      even_tokens > 0 ? Sequence{number * even_tokens, even_tokens, number} : sequences[number];
  const int tokens = sequence.length;
  const i64 start = i64{sequence.first_row} * channels + head % heads * kHead;

  const TYPE* const inputs[] = {r, d, k, v, neg_u, u_a};
  ChunkLoader loader(inputs, start, channels, tokens, thread_id() - (LOADERS > 0 ? THREADS : 0));
  StateRows<STATE, ROWS> rows(
      state + max(sequence.slot, 0) * slot_size + head % heads * kHead * kHead,
      static_cast<int>(blockIdx.x % (kHead / kBlockRows)) * kBlockRows);
  // Loaders fill one buffer while the other is read.
  const auto chunk_from = [](int first) {
    return reinterpret_cast<Token*>(dynamic_shared()) +
           (LOADERS > 0 ? first % (2 * kChunkTokens) : 0);
  };
  const auto hand_over_chunk = [] { named_barrier_sync(1, kBlockThreads); };
  const auto load_chunk = [&](int first) {
    loader.deliver(first, chunk_from(first));
    loader.fetch(first + kChunkTokens);
  };
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (tokens == 0) return;

  if (LOADERS > 0 && warp_id() >= THREADS / 32) {
    loader.fetch(0);
    for (int first = 0; first < tokens; first += kChunkTokens) {
      load_chunk(first);
      hand_over_chunk();
    }
    return;
  }

  if (LOADERS == 0) loader.fetch(0);
  const auto exponent = [&] { return exponents[0] + exponents[1]; };
  rows.load();
  if constexpr (SCALED != 0) rows.scale(power_of_two(-exponent()));
  for (int first = 0; first < tokens; first += kChunkTokens) {
    if (LOADERS == 0) {
      if (first > 0) __syncthreads();
      load_chunk(first);
    }
    hand_over_chunk();
    OUT* const outputs = out + start + i64{first} * channels + rows.first_row();
    rows.advance(chunk_from(first), min(kChunkTokens, tokens - first),
                 [&](int token, const auto& y) { y.store(outputs + i64{token} * channels); });
  }
  if constexpr (SCALED != 0) rows.scale(power_of_two(exponent()));
  rows.store();
}

}  // namespace hone::rwkv7_op
