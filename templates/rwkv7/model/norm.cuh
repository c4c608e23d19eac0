// The model's layer norms, with what comes just before and after them. A block takes one row.
//
// The residual stream x is fp32. What a block of the model adds to it comes as `delta`, and the
// next norm does the adding.
//
// Constants: TYPE and STATE; CHANNELS; MIXES, the token mixes that follow the norm.
#include "rwkv7/functions.cuh"
#include "rwkv7/model/layout.hpp"

namespace hone::rwkv7_op {

constexpr int kThreads = norm_threads(CHANNELS);

using Halves = Packed<TYPE, 8>;

/// Threads past the end of the row repeat its last channels, and count for nothing.
__device__ __forceinline__ int own_channel() { return min(8 * thread_id(), CHANNELS - 8); }
__device__ __forceinline__ bool has_channels() { return 8 * thread_id() < CHANNELS; }

template <class T>
__device__ __forceinline__ Packed<T, 8> load_own(const T* array, i64 row) {
  return Packed<T, 8>::load(array + row * CHANNELS + own_channel());
}

template <class T, class Value>
__device__ __forceinline__ void store_own(T* array, i64 row, Value value) {
  if (has_channels()) Packed<T, 8>::of(value).store(array + row * CHANNELS + own_channel());
}

/// The block's mean of term(row, i) over the channels, for kRows rows at once.
template <int kRows, class Term>
__device__ __forceinline__ void mean_over_block(float (&means)[kRows], float (&shared)[kRows][32],
                                                Term term) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += term(row, i);
    sum = sum_over_lanes(has_channels() ? sum : 0);
    if (lane_id() == 0) shared[row][thread_id() / 32] = sum;
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    means[row] = sum_over_lanes(lane_id() < kThreads / 32 ? shared[row][lane_id()] : 0) / CHANNELS;
}

class LayerNorm {
 public:
  /// The bias follows the weight.
  __device__ __forceinline__ explicit LayerNorm(const TYPE* weight)
      : weight_(load_own(weight, 0)), bias_(load_own(weight, 1)) {}

  /// The whole block calls this, once.
  template <int kRows>
  __device__ __forceinline__ void apply(float (&rows)[kRows][8]) const {
    __shared__ float shared[2][kRows][32];
    float means[kRows];
    float variances[kRows];
    mean_over_block(means, shared[0], [&](int row, int i) { return rows[row][i]; });
    mean_over_block(variances, shared[1], [&](int row, int i) {
      return (rows[row][i] - means[row]) * (rows[row][i] - means[row]);
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float scale = rsqrtf(variances[row] + 1e-5F);
#pragma unroll
      for (int i = 0; i < 8; ++i)
        rows[row][i] = fmaf((rows[row][i] - means[row]) * scale, weight_(i), bias_(i));
    }
  }

 private:
  Halves weight_;
  Halves bias_;
};

__device__ __forceinline__ void add_row(float (&sum)[8], const float* x, const TYPE* delta,
                                        int row) {
  const Packed<float, 8> old = load_own(x, row);
  const Halves added = load_own(delta, row);
#pragma unroll
  for (int i = 0; i < 8; ++i) sum[i] = old(i) + added(i);
}

/// Starts x from the tokens, and fills the tables that the layers read. `starts` and `slots` may be
/// null. A token or a slot that is out of range makes NaN.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_embed(float* x, TYPE* delta, Sequence* sequences, RowPlace* places, const i64* tokens,
                const int* starts, const int* slots, const TYPE* norm_weight,
                const TYPE* embeddings, int vocabulary, int batch, int slot_count) {
  const auto row = static_cast<int>(blockIdx.x);
  const auto rows = static_cast<int>(gridDim.x);
  const auto start = [&](int number) {
    return number == batch ? rows : starts == nullptr ? number * (rows / batch) : starts[number];
  };
  int number = 0;
  for (int end = batch; end - number > 1;) {
    const int middle = (number + end) / 2;
    (start(middle) <= row ? number : end) = middle;
  }
  const int slot = slots == nullptr ? number : slots[number];
  const bool has_slot = slot >= 0 && slot < slot_count;
  const int end = start(number + 1);
  if (thread_id() == 0) {
    const bool is_first = row == start(number);
    places[row] = {is_first && has_slot ? slot : -1, end - 1};
    if (is_first) sequences[number] = {row, has_slot ? end - row : 0, slot};
  }

  const i64 token = tokens[row];
  const bool is_valid = has_slot && token >= 0 && token < vocabulary;
  const Halves embedding = load_own(embeddings, is_valid ? token : 0);
  float values[1][8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[0][i] = is_valid ? embedding(i) : __uint_as_float(0x7FFFFFFFU);
  LayerNorm(norm_weight).apply(values);
  store_own(x, row, [&](int i) { return values[0][i]; });
  store_own(delta, row, [](int) { return 0.0F; });
}

/// next_x = x + delta, and `mixed` = MIXES arrays of its norm mixed with that of the token before.
///
/// A block works out that token's norm for itself. A sequence's first works out its last instead,
/// so that one block both reads and replaces the state. Nothing else in a pass touches that state
/// or the table, so it reads them before the previous kernel has ended.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_norm_mix(TYPE* mixed, float* next_x, const float* x, const TYPE* delta, STATE* state,
                   const TYPE* vectors, const RowPlace* places, i64 slot_size) {
  let_next_kernel_start();
  const auto row = static_cast<int>(blockIdx.x);
  const LayerNorm norm(vectors);
  Halves mixes[MIXES];
#pragma unroll
  for (int q = 0; q < MIXES; ++q) mixes[q] = load_own(vectors, 2 + q);
  const RowPlace place = places[row];
  const bool is_first = place.slot >= 0;
  STATE* const shift = state + max(place.slot, 0) * slot_size;
  const auto stored = is_first ? load_own(shift, 0) : Packed<STATE, 8>{};
  wait_for_previous_kernel();

  float rows[2][8];
  add_row(rows[0], x, delta, row);
  add_row(rows[1], x, delta, is_first ? place.last_row : max(row - 1, 0));
  store_own(next_x, row, [&](int i) { return rows[0][i]; });
  norm.apply(rows);
#pragma unroll
  for (int q = 0; q < MIXES; ++q) {
    store_own(mixed, i64{q} * gridDim.x + row, [&](int i) {
      return fmaf((is_first ? stored(i) : rows[1][i]) - rows[0][i], mixes[q](i), rows[0][i]);
    });
  }
  if (is_first) store_own(shift, 0, [&](int i) { return rows[1][i]; });
}

/// The norm of x + delta, for every row or for each sequence's last.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_norm_out(TYPE* out, const float* x, const TYPE* delta, const TYPE* norm_weight,
                   const Sequence* sequences, int takes_all) {
  let_next_kernel_start();
  const LayerNorm norm(norm_weight);
  auto row = static_cast<int>(blockIdx.x);
  if (takes_all == 0) row = sequences[row].first_row + max(sequences[row].length - 1, 0);
  wait_for_previous_kernel();
  float values[1][8];
  add_row(values[0], x, delta, row);
  norm.apply(values);
  store_own(out, blockIdx.x, [&](int i) { return values[0][i]; });
}

}  // namespace hone::rwkv7_op
