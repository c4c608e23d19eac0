// The model's layer norms, with what comes just before and after them. A block takes one row, or a
// few.
//
// The residual stream x is fp32. What a block of the model adds to it comes as `delta`, and the
// next norm does the adding. The channel mix's delta is fp32, and the time mix's is of TYPE.
//
// Constants: TYPE and STATE; CHANNELS; RUN; SQUARES, if the channel mix is as in squares.cuh.
#include "rwkv7/model/kernels/row_norm.cuh"
#include "rwkv7/model/kernels/squares.cuh"

namespace hone::rwkv7_op {

/// x plus a channel mix's output, which comes divided by the square of its mix's power of two, or
/// with SQUARES at their scale.
class AfterChannelMix {
 public:
  __device__ __forceinline__ AfterChannelMix(const float* x, const float* delta,
                                             const int* exponents, const TYPE* squares, TYPE* large,
                                             int* marks, const TYPE* value, int ffn)
      : x_(x),
        delta_(delta),
        stored_(squares),
        value_(value),
        squares_(exponents, large, marks, ffn),
        exponent_(SQUARES != 0 ? -squares_.lift() : exponent_of(exponents, Exponent::ffn)) {}

  template <int kRows>
  __device__ __forceinline__ void add(float (&sums)[kRows][8], const int (&rows)[kRows]) const {
    Packed<float, 8> old[kRows];
    Packed<float, 8> added[kRows];
    bool is_marked[kRows];
#pragma unroll
    for (int n = 0; n < kRows; ++n) {
      old[n] = load_own(x_, rows[n]);
      added[n] = load_own(delta_, rows[n]);
      is_marked[n] = SQUARES != 0 && squares_.is_marked(rows[n]);
    }
#pragma unroll
    for (int i = 0; i < 8 * kRows; ++i)
      sums[i / 8][i % 8] =
          fmaf(added[i / 8](i % 8), power_of_two(2 * exponent_), old[i / 8](i % 8));
#pragma unroll
    for (int n = 0; n < kRows; ++n) {
      if (__builtin_expect(is_marked[n], 0))
        squares_.add_large(sums[n], stored_, rows[n], value_ + own_channel());
    }
  }

 private:
  const float* x_;
  const float* delta_;
  const TYPE* stored_;
  const TYPE* value_;
  Squares squares_;
  int exponent_;
};

/// x plus a time mix's output, delta = gated weights'. An overflow in `gated` spoils its whole row
/// of delta, so every overflow shows there. Such an element is worked out again here, in fp32.
struct AfterTimeMix {
  const float* x;
  const TYPE* delta;
  const TYPE* gated;
  const float* unrounded;  ///< Valid where `gated` is infinite.
  const TYPE* weights;

  template <int kRows>
  __device__ __forceinline__ void add(float (&sums)[kRows][8], const int (&rows)[kRows]) const {
    float total = 0;
#pragma unroll
    for (int n = 0; n < kRows; ++n) {
      const Packed<float, 8> old = load_own(x, rows[n]);
      const Halves added = load_own(delta, rows[n]);
      float of_row = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) of_row += sums[n][i] = old(i) + added(i);
      total += of_row;
    }
    if (!kSame<TYPE, f16> || __builtin_expect(__all_sync(kAllLanes, isfinite(total)), 1)) return;
#pragma unroll
    for (int n = 0; n < kRows; ++n) mend(sums[n], rows[n]);
  }

 private:
  /// The whole warp calls these. It gives up at once on a row that is spoilt for another reason.
  __device__ __forceinline__ void mend(float (&sums)[8], i64 row) const {
#pragma unroll 1
    for (int i = 0; i < 8; ++i) {
      const i64 at = row * CHANNELS + own_channel() + i;
      const bool is_lost = isfinite(x[at]) && !isfinite(to_float(delta[at]));
#pragma unroll 1
      for (u32 lanes = __ballot_sync(kAllLanes, is_lost ? 1 : 0); lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(static_cast<int>(lanes)) - 1;
        const float added = product(row, __shfl_sync(kAllLanes, own_channel(), lane) + i);
        if (!isfinite(added)) return;
        const float sum = x[at] + added;
#pragma unroll
        for (int j = 0; j < 8; ++j) sums[j] = lane == lane_id() && j == i ? sum : sums[j];
      }
    }
  }

  __device__ __forceinline__ float product(i64 row, int channel) const {
    constexpr int kAtOnce = 4;
    float sum = 0;
#pragma unroll 1
    for (int first = kAtOnce * lane_id(); first < CHANNELS; first += kAtOnce * 32) {
      const i64 at = row * CHANNELS + first;
      const auto inputs = Packed<TYPE, kAtOnce>::load(gated + at);
      const auto factors = Packed<TYPE, kAtOnce>::load(weights + (channel * CHANNELS + first));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        sum = fmaf(isinf(inputs(i)) ? unrounded[at + i] : inputs(i), factors(i), sum);
    }
    return sum_over_lanes(sum);
  }
};

/// Starts x from the tokens, and fills the tables that the layers read. `starts` and `slots` may be
/// null. A token or a slot that is out of range makes NaN.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_embed(float* x, float* delta, Sequence* sequences, RowPlace* places, const i64* tokens,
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
  start_row(x, delta, row, token, is_valid, norm_weight, embeddings);
}

/// next_x = x + delta, and `mixed` = kMixes arrays of its norm mixed with that of the token before,
/// each divided by 2 to the power of its own among `exponents`.
///
/// A block takes a run of RUN rows, and works out the norm of the row before them for itself. For a
/// sequence's first row it works out the last's instead, so that one block both reads and replaces
/// the state. Nothing else in a pass touches that state or the table, so it reads them before the
/// previous kernel has ended.
template <int kMixes, class Stream>
__device__ __forceinline__ void norm_and_mix(TYPE* mixed, float* next_x, STATE* state,
                                             const TYPE* vectors, const int* exponents,
                                             const RowPlace* places, i64 slot_size, int row_count,
                                             const Stream& stream) {
  let_next_kernel_start();
  const int first = static_cast<int>(blockIdx.x) * RUN;
  const int count = RUN == 1 ? 1 : min(RUN, row_count - first);
  const LayerNorm norm(vectors);
#pragma unroll
  for (int q = 0; q < kMixes; ++q) prefetch(vectors + (2 + q) * CHANNELS + own_channel());
  // A lane holds just one, which saves registers.
  const int exponent = exponents[lane_id() % kMixes];
  const RowPlace place = places[first];
  const auto shift = [&](int slot) { return state + slot * slot_size; };
  const auto stored = place.slot >= 0 ? load_own(shift(place.slot), 0) : Packed<STATE, 8>{};
  int numbers[RUN + 1] = {place.slot >= 0 ? place.last_row : max(first - 1, 0)};
  int slots[RUN] = {place.slot};
#pragma unroll
  for (int n = 0; n < RUN; ++n) {
    numbers[n + 1] = first + min(n, count - 1);
    if (n > 0) slots[n] = n < count ? places[first + n].slot : -1;
  }
  wait_for_previous_kernel();

  float rows[RUN + 1][8];
  stream.add(rows, numbers);
#pragma unroll
  for (int n = 0; n < RUN; ++n) {
    if (n < count) store_own(next_x, first + n, [&](int i) { return rows[n + 1][i]; });
  }
  // Only now are there registers for these. They come while the norm adds up.
  Halves mixes[kMixes];
#pragma unroll
  for (int q = 0; q < kMixes; ++q) mixes[q] = load_own(vectors, 2 + q);
  norm.apply(rows);
  bool has_later_starts = false;
#pragma unroll
  for (int n = 0; n < RUN; ++n) {
    if (n >= count) break;
    const float(&own)[8] = rows[n + 1];
    float change[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) change[i] = rows[n][i] - own[i];
    if (slots[n] >= 0) {
      const auto previous = n == 0 ? stored : load_own(shift(slots[n]), 0);
#pragma unroll
      for (int i = 0; i < 8; ++i) change[i] = previous(i) - own[i];
      has_later_starts = n > 0;
    }
#pragma unroll
    for (int q = 0; q < kMixes; ++q) {
      const float scale =
          power_of_two(-(kMixes == 1 ? exponent : __shfl_sync(kAllLanes, exponent, q)));
      store_own(mixed, i64{q} * row_count + first + n,
                [&](int i) { return fmaf(change[i], mixes[q](i), own[i]) * scale; });
    }
  }
  if (place.slot >= 0) store_own(shift(place.slot), 0, [&](int i) { return rows[0][i]; });

#pragma unroll 1
  for (int n = 1; n < count && has_later_starts; ++n) {
    const RowPlace later = places[first + n];
    if (later.slot < 0) continue;
    float last[1][8];
    stream.add(last, {later.last_row});
    norm.apply(last);
    store_own(shift(later.slot), 0, [&](int i) { return last[0][i]; });
  }
}

/// A run's rows fit in 128 registers. Zero leaves that to the compiler.
constexpr int kLeastBlocks = RUN == 1 ? 0 : kThreads < 512 ? 512 / kThreads : 1;

/// `earlier` has the exponents, and `value` is the weights, of the layer that made `delta`.
extern "C" __global__ void __launch_bounds__(kThreads, kLeastBlocks)
    rwkv7_first_norm(TYPE* mixed, float* next_x, STATE* state, const TYPE* vectors,
                     const int* exponents, const RowPlace* places, i64 slot_size, int rows,
                     const float* x, const float* delta, const int* earlier, const TYPE* squares,
                     TYPE* large, int* marks, const TYPE* value, int ffn) {
  norm_and_mix<6>(mixed, next_x, state, vectors, exponents, places, slot_size, rows,
                  AfterChannelMix(x, delta, earlier, squares, large, marks, value, ffn));
}

extern "C" __global__ void __launch_bounds__(kThreads, kLeastBlocks)
    rwkv7_second_norm(TYPE* mixed, float* next_x, STATE* state, const TYPE* vectors,
                      const int* exponents, const RowPlace* places, i64 slot_size, int rows,
                      const float* x, const TYPE* delta, const TYPE* gated, const float* unrounded,
                      const TYPE* weights, int* marks) {
  norm_and_mix<1>(mixed, next_x, state, vectors, exponents, places, slot_size, rows,
                  AfterTimeMix{x, delta, gated, unrounded, weights});
  const int row = static_cast<int>(blockIdx.x) * RUN + thread_id();
  if (SQUARES != 0 && thread_id() < RUN && row < rows) marks[row] = 0;
}

/// The norm of x + delta, for every row or for each sequence's last.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_norm_out(TYPE* out, const float* x, const float* delta, const int* earlier,
                   const TYPE* squares, TYPE* large, int* marks, const TYPE* value, int ffn,
                   const TYPE* norm_weight, const Sequence* sequences, int takes_all) {
  let_next_kernel_start();
  const LayerNorm norm(norm_weight);
  const AfterChannelMix stream(x, delta, earlier, squares, large, marks, value, ffn);
  auto row = static_cast<int>(blockIdx.x);
  if (takes_all == 0) row = sequences[row].first_row + max(sequences[row].length - 1, 0);
  wait_for_previous_kernel();
  float values[1][8];
  stream.add(values, {row});
  norm.apply(values);
  store_own(out, blockIdx.x, [&](int i) { return values[0][i]; });
}

}  // namespace hone::rwkv7_op
