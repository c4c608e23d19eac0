// What follows rwkv7_run_spans: each span's true first state, and then its true outputs and their
// norm. Both are some rows of Y + Q S', since (S M + N)' = N' + M' S'.
//
// Constants: as in span.cuh; TYPE and STATE.
#include "rwkv7/model/kernels/head_gates.cuh"
#include "rwkv7/model/kernels/spans/span.cuh"
#include "rwkv7/model/kernels/spans/starting_state.cuh"

namespace hone::rwkv7_op {

using Gates = HeadGates<16, 8>;

/// Among the 64 of a warpgroup.
__device__ __forceinline__ int own_row(int half) {
  return thread_id() / 32 % 4 * kWarpRows + 8 * half + lane_id() / 4;
}

/// A block takes one head of one sequence, and a warpgroup each of its spans but the first. It lets
/// the next kernel start only once the previous has ended, so that the next may read its results.
extern "C" __global__ void __launch_bounds__((SPANS > 1 ? SPANS - 1 : 1) * kWarpgroupThreads)
    rwkv7_join_spans(SpanStates* states, STATE* heads, const TYPE* layer, const Sequence* sequences,
                     i64 slot_size) {
  auto* const starts = reinterpret_cast<StartingState*>(dynamic_shared());
  const int number = static_cast<int>(blockIdx.x) * SPANS + 1 + warp_id() / 4;
  const Span span(sequences, number);
  const float gain = power_of_two(state_exponent(layer));
  wait_for_previous_kernel();
  let_next_kernel_start();

  const bool has_tokens = span.tokens > 0;
  Sixteen state[2] = {};
  Sixteen transition[2] = {};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (!has_tokens) continue;
    state[half] = load_row(states[number].local[own_row(half)]);
    transition[half] = load_row(states[number].transition[own_row(half)]);
  }
  StartingState& before = starts[span.index - 1];
  StartingState& after = starts[span.index];
  if (has_tokens && span.index == 1)
    before.copy_async_from<kWarpgroupThreads>(as_state(states[number].start));
#pragma unroll 1
  for (int turn = 1; turn < SPANS; ++turn) {
    // Each span starts from the last state of the one before, so they take turns.
    __syncthreads();
    if (turn != span.index || !has_tokens) continue;
    before.correct(state, transition);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int key = own_row(i / 16);
      after.quad(own_octet(i % 16 / 8) + i % 8, key & ~3).words[key % 4] =
          state[i / 16].words[i % 16];
    }
  }
  __syncthreads();
  if (!has_tokens) return;
  if (!span.is_last) return as_state(states[number + 1].start).copy_from<kWarpgroupThreads>(after);
#pragma unroll
  for (int n = 0; n < StartingState::kQuads; n += kWarpgroupThreads) {
    const int at = 4 * (n + thread_id() % kWarpgroupThreads);
    const Quad quad = after.quad(at / kHead, at % kHead);
    Packed<STATE, 4>::of([&](int i) {
      return gain * quad(i);
    }).store(span.state(heads, slot_size) + at);
  }
}

/// `blocks` blocks share the tokens of a span. What is too large for `out` replaces Y in `y`.
extern "C" __global__ void __launch_bounds__(2 * kFinishedTokens, 4)
    rwkv7_finish_spans(TYPE* out, float* y, const float* q, const TYPE* v, const float* bonuses,
                       const TYPE* g, SpanStates* states, const TYPE* layer,
                       const Sequence* sequences, int blocks) {
  auto& start = *reinterpret_cast<StartingState*>(dynamic_shared());
  let_next_kernel_start();
  const int number = static_cast<int>(blockIdx.x) / blocks;
  const Span span(sequences, number);
  const int earliest = static_cast<int>(blockIdx.x) % blocks * kFinishedTokens;
  // With one span, the previous kernel is the one that made Y. One block also sees to it that this
  // kernel does not end before that one.
  if (SPANS == 1 || blockIdx.x == gridDim.x - 1) wait_for_previous_kernel();

#pragma unroll 1
  for (int first = earliest; first < span.tokens; first += blocks * kFinishedTokens) {
    const auto is_inside = [&](int half) { return first + own_row(half) < span.tokens; };
    const auto row_at = [&](int half) {
      return span.start + i64{first + own_row(half)} * CHANNELS;
    };
    Sixteen outputs[2] = {};
    Sixteen reads[2] = {};
    Gates::Channels values[2] = {};
    Gates::Channels gate[2] = {};
    float bonus[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (!is_inside(half)) continue;
      outputs[half] = load_row(y + row_at(half));
      if (span.index > 0) reads[half] = load_row(q + row_at(half));
      values[half] = Gates::load(v + row_at(half) + own_octet(0));
      gate[half] = Gates::load(g + row_at(half) + own_octet(0));
      bonus[half] = bonuses[row_at(half) / kHead];
    }
    if (span.index > 0 && first == earliest) {
      if (span.index > 1) wait_for_previous_kernel();
      start.copy_async_from<2 * kFinishedTokens>(as_state(states[number].start));
      __syncthreads();
    }
    if (span.index > 0) start.correct(outputs, reads);
    const Gates gates(layer, CHANNELS, span.first_channel + own_octet(0));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Sixteen output = gates.finish(
          outputs[half], values[half], bonus[half], gate[half],
          gates.exponent(Exponent::r) + gates.exponent(Exponent::k) + gates.exponent(Exponent::v));
      if (is_inside(half)) Gates::store(output, out, y, row_at(half) + own_octet(0));
    }
  }
}

}  // namespace hone::rwkv7_op
