// All of the time mix between its products: the gates, wkv, and the norm of each head.
//
// A block takes one head of one sequence, and each thread ROWS rows of its state. Tokens go in
// chunks. Before and after a chunk's steps, a thread has some channels of one of its tokens.
//
// Constants: TYPE and STATE; ROWS; ONE_TOKEN, to take only sequences of one token.
#include "rwkv7/model/kernels/head_gates.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = kHead * kStateLanes / ROWS;
/// One token is all latency, which is least when a whole warp shares it.
constexpr int kVector = ONE_TOKEN != 0 ? 2 : 8;
constexpr int kTokenLanes = kHead / kVector;
constexpr int kChunkTokens = kThreads / kTokenLanes;

using Gates = HeadGates<kVector>;

struct FusedToken : Token {
  float y[kHead];
};
static_assert(sizeof(FusedToken) == kFusedTokenBytes);

__device__ __forceinline__ int own_channel() { return thread_id() % kTokenLanes * kVector; }

/// Nothing else in a pass touches the state or the table, so it reads them before the previous
/// kernel has ended.
extern "C" __global__ void __launch_bounds__(kThreads,
                                             ONE_TOKEN != 0 ? (ROWS < 8 ? 768 : 512) / kThreads : 1)
    rwkv7_heads(TYPE* out, float* unrounded, const TYPE* projected, const TYPE* v_first,
                const TYPE* lifted, STATE* state, const TYPE* layer, const Sequence* sequences,
                i64 slot_size, i64 elements, int channels, int least_tokens) {
  auto* const chunk = reinterpret_cast<FusedToken*>(dynamic_shared());
  let_next_kernel_start();
  const u32 heads = channels / kHead;
  const int head_channel = static_cast<int>(blockIdx.x % heads) * kHead;
  const Sequence sequence = sequences[blockIdx.x / heads];
  if (sequence.length < least_tokens || (ONE_TOKEN != 0 && sequence.length > 1)) {
    // This kernel must not end before the previous one, and one block can see to that.
    if (blockIdx.x == 0) wait_for_previous_kernel();
    return;
  }
  StateRows<STATE, ROWS> rows(state + sequence.slot * slot_size + head_channel * kHead, 0);
  rows.load();
  const int own_token = thread_id() / kTokenLanes;
  const int warp_token = warp_id() * 32 / kTokenLanes;
  const Gates gates(layer, channels, head_channel + own_channel());

  const auto offset = [&](int token) {
    return i64{sequence.first_row + token} * channels + head_channel + own_channel();
  };
  Projections<kVector> coming = {};
  const auto fetch = [&](int first) {
    if (first + own_token < sequence.length)
      coming = Projections<kVector>::load(projected, v_first, lifted, elements,
                                          offset(first + own_token));
  };
  wait_for_previous_kernel();
  fetch(0);

  for (int first = 0; first < sequence.length; first += kChunkTokens) {
    const int count = ONE_TOKEN != 0 ? 1 : min(kChunkTokens, sequence.length - first);
    const Gates::Channels g = coming.g;
    float bonus = 0;
    if (warp_token < count) {
      const WkvInputs<kVector> in = gates.start(coming);
      bonus = in.bonus;
      // v takes on k's power of two as well as its own, so the state has its true size.
      const float gain = power_of_two(gates.exponent(Exponent::k) + gates.exponent(Exponent::v));
      if (own_token < count) put_token(chunk[own_token], own_channel(), coming.r, in, gain);
    }
    __syncthreads();
    if (ONE_TOKEN == 0) fetch(first + kChunkTokens);
    rows.advance(chunk, count,
                 [&](int token, const auto& y) { y.store(chunk[token].y + rows.first_row()); });
    __syncthreads();
    if (warp_token < count) {
      const FusedToken& token = chunk[min(own_token, count - 1)];
      const Gates::Floats output = gates.finish(Gates::Floats::load(token.y + own_channel()),
                                                Gates::Floats::load(token.v + own_channel()), bonus,
                                                g, gates.exponent(Exponent::r));
      if (own_token < count) Gates::store(output, out, unrounded, offset(first + own_token));
    }
    if (ONE_TOKEN != 0) break;
  }
  rows.store();
}

}  // namespace hone::rwkv7_op
