// The RWKV-7 recurrence. A block takes some rows of one head of one sequence, and keeps them in
// registers over all the tokens. So for one token it streams the state once, and for many tokens of
// few sequences there are still several blocks to a head.
//
// Tokens go through shared memory in chunks, of which each thread brings 8 channels of one token.
// The next chunk is on its way while this one is worked on.
//
// Constants: TYPE and STATE; THREADS in a block; ROWS for each thread.
#pragma once

#include "rwkv7/state_rows.cuh"

namespace hone::rwkv7_op {

static_assert(sizeof(Token) == kTokenBytes);

constexpr int kChunkTokens = THREADS / kStateLanes;
constexpr int kBlockRows = THREADS / kStateLanes * ROWS;

/// It reads `sequences` only if `even_tokens` is 0, and then before the previous kernel has ended.
extern "C" __global__ void __launch_bounds__(THREADS)
    rwkv7_wkv(TYPE* out, const TYPE* r, const TYPE* d, const TYPE* k, const TYPE* v,
              const TYPE* neg_u, const TYPE* u_a, STATE* state, const Sequence* sequences,
              i64 slot_size, int channels, int even_tokens) {
  auto* const chunk = reinterpret_cast<Token*>(dynamic_shared());
  const u32 head = blockIdx.x / (kHead / kBlockRows);
  const u32 heads = channels / kHead;
  const int lane = thread_id() % kStateLanes;
  const int own_token = thread_id() / kStateLanes;
  const int first_row =
      static_cast<int>(blockIdx.x % (kHead / kBlockRows)) * kBlockRows + own_token * ROWS;
  const auto number = static_cast<int>(head / heads);
  const Sequence sequence =
      even_tokens > 0 ? Sequence{number * even_tokens, even_tokens, number} : sequences[number];
  const int tokens = sequence.length;

  const i64 start = i64{sequence.first_row} * channels + head % heads * kHead;

  const TYPE* const inputs[] = {r, d, k, v, neg_u, u_a};
  Packed<TYPE, 8> coming[6] = {};
  const auto fetch = [&](int first) {
    if (own_token >= tokens - first) return;
#pragma unroll
    for (int q = 0; q < 6; ++q)
      coming[q] =
          Packed<TYPE, 8>::load(inputs[q] + start + i64{first + own_token} * channels + 8 * lane);
  };

  StateRows<STATE, ROWS> rows(
      state + max(sequence.slot, 0) * slot_size + head % heads * kHead * kHead, first_row);
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (tokens == 0) return;
  fetch(0);
  rows.load();
  TYPE* output = out + start + first_row + lane;
  for (int first = 0; first < tokens; first += kChunkTokens) {
    const int count = min(kChunkTokens, tokens - first);
    if (first > 0) __syncthreads();
    if (own_token < count) {
#pragma unroll
      for (int q = 0; q < 6; ++q) {
        Packed<float, 8>::of([&](int i) {
          return q == 1 ? loss_of(coming[q](i)) : coming[q](i);
        }).store(reinterpret_cast<float*>(chunk + own_token) + q * kHead + 8 * lane);
      }
    }
    __syncthreads();
    fetch(first + kChunkTokens);
#pragma unroll 4
    for (int token = 0; token < count; ++token, output += channels) {
      const float y = rows.step(chunk[token]);
      if (lane < ROWS) *output = from_float<TYPE>(y);
    }
  }
  rows.store();
}

}  // namespace hone::rwkv7_op
