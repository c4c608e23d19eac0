// All of the time mix between its products: the gates, wkv, and the norm of each head.
//
// A block takes one head of one sequence, and each thread ROWS rows of its state. Tokens go in
// chunks. Before and after a chunk's steps, a thread has some channels of one of its tokens.
//
// Constants: TYPE and STATE; ROWS; ONE_TOKEN, if no sequence has more.
#include "rwkv7/model/layout.hpp"
#include "rwkv7/state_rows.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = kHead * kStateLanes / ROWS;
/// One token is all latency, which is least when a whole warp shares it.
constexpr int kVector = ONE_TOKEN != 0 ? 2 : 8;
constexpr int kTokenLanes = kHead / kVector;
constexpr int kChunkTokens = kThreads / kTokenLanes;

using Channels = Packed<TYPE, kVector>;

struct FusedToken : Token {
  float y[kHead];
};
static_assert(sizeof(FusedToken) == kFusedTokenBytes);

/// A thread's channels of one token, from the products.
struct Projections {
  Channels r, k, v, v_first, w, a, g, v_gate;
};

/// The same channels of the layer's vectors, and the maths that uses them. Whole warps call it.
class HeadGates {
 public:
  __device__ __forceinline__ HeadGates(const TYPE* vectors, int channels) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      vectors_[i] = Channels::load(vectors + (kFirst + i) * channels);
  }

  /// Makes what wkv needs, and keeps what finish() does. `token` is null past the sequence's end.
  __device__ __forceinline__ void start(const Projections& p, Token* token) {
    using enum LayerVector;
    const auto kk = [&](int i) { return p.k(i) * at(k_k, i); };
    const float scale =
        inverse_length(sum_over_head<kVector>([&](int i) { return kk(i) * kk(i); }));
    float a[kVector];
    float k[kVector];
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      a[i] = sigmoid(at(a0, i) + p.a(i));
      k[i] = p.k(i) * fmaf(a[i] - 1, at(k_a, i), 1);
    }
    bonus_ = sum_over_head<kVector>([&](int i) { return p.r(i) * k[i] * at(r_k, i); });
    g_ = p.g;
    if (token == nullptr) return;
    put(token->r, [&](int i) { return p.r(i); });
    put(token->loss, [&](int i) { return loss_of(at(w0, i) + p.w(i)); });
    put(token->k, [&](int i) { return k[i]; });
    put(token->v, [&](int i) {
      return fmaf(p.v_first(i) - p.v(i), sigmoid(at(v0, i) + p.v_gate(i)), p.v(i));
    });
    put(token->neg_u, [&](int i) { return -kk(i) * scale; });
    put(token->u_a, [&](int i) { return kk(i) * scale * a[i]; });
  }

  __device__ __forceinline__ Channels finish(const FusedToken& token) const {
    using enum LayerVector;
    const Floats y = Floats::load(token.y + first());
    const Floats v = Floats::load(token.v + first());
    const float mean = sum_over_head<kVector>([&](int i) { return y(i); }) / kHead;
    const float scale = inverse_spread(
        sum_over_head<kVector>([&](int i) { return (y(i) - mean) * (y(i) - mean); }));
    return Channels::of([&](int i) {
      return fmaf(v(i), bonus_, fmaf((y(i) - mean) * scale, at(lnx_weight, i), at(lnx_bias, i))) *
             g_(i);
    });
  }

  __device__ __forceinline__ static int first() { return thread_id() % kTokenLanes * kVector; }

 private:
  using Floats = Packed<float, kVector>;
  static constexpr int kFirst = static_cast<int>(LayerVector::w0);
  static constexpr int kCount = static_cast<int>(LayerVector::count) - kFirst;

  __device__ __forceinline__ float at(LayerVector which, int i) const {
    return vectors_[static_cast<int>(which) - kFirst](i);
  }

  template <class Value>
  __device__ __forceinline__ static void put(float* head, Value value) {
    Floats::of(value).store(head + first());
  }

  Channels vectors_[kCount];
  Channels g_;
  float bonus_;
};

/// `projected` starts with r, k and v, and `lifted` has the low-rank branches' results. Nothing
/// else in a pass touches the state or the table, so it reads them before the previous kernel has
/// ended.
extern "C" __global__ void __launch_bounds__(kThreads,
                                             ONE_TOKEN != 0 ? (ROWS < 8 ? 768 : 512) / kThreads : 1)
    rwkv7_heads(TYPE* out, const TYPE* projected, const TYPE* v_first, const TYPE* lifted,
                STATE* state, const TYPE* vectors, const Sequence* sequences, i64 slot_size,
                i64 elements, int channels) {
  auto* const chunk = reinterpret_cast<FusedToken*>(dynamic_shared());
  let_next_kernel_start();
  const u32 heads = channels / kHead;
  const int head_channel = static_cast<int>(blockIdx.x % heads) * kHead;
  const Sequence sequence = sequences[blockIdx.x / heads];
  StateRows<STATE, ROWS> rows(state + max(sequence.slot, 0) * slot_size + head_channel * kHead, 0);
  if (sequence.length > 0) rows.load();
  const int own_token = thread_id() / kTokenLanes;
  const int warp_token = warp_id() * 32 / kTokenLanes;
  HeadGates gates(vectors + head_channel + HeadGates::first(), channels);

  const auto offset = [&](int token) {
    return i64{sequence.first_row + token} * channels + head_channel + HeadGates::first();
  };
  Projections coming = {};
  const auto fetch = [&](int first) {
    if (first + own_token >= sequence.length) return;
    const i64 at = offset(first + own_token);
    const auto of = [&](const TYPE* arrays, int index) {
      return Channels::load(arrays + index * elements + at);
    };
    coming = {of(projected, 0), of(projected, 1), of(projected, 2), of(v_first, 0),
              of(lifted, kOfW), of(lifted, kOfA), of(lifted, kOfG), of(lifted, kOfV)};
  };
  wait_for_previous_kernel();
  fetch(0);

  for (int first = 0; first < sequence.length; first += kChunkTokens) {
    const int count = ONE_TOKEN != 0 ? 1 : min(kChunkTokens, sequence.length - first);
    if (warp_token < count) gates.start(coming, own_token < count ? chunk + own_token : nullptr);
    __syncthreads();
    if (ONE_TOKEN == 0) fetch(first + kChunkTokens);
    rows.advance(chunk, count,
                 [&](int token, const auto& y) { y.store(chunk[token].y + rows.first_row()); });
    __syncthreads();
    if (warp_token < count) {
      const Channels result = gates.finish(chunk[min(own_token, count - 1)]);
      if (own_token < count) result.store(out + offset(first + own_token));
    }
    if (ONE_TOKEN != 0) break;
  }
  if (sequence.length > 0) rows.store();
}

}  // namespace hone::rwkv7_op
