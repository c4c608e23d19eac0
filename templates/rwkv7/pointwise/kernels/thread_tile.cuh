// The template of all pointwise operators. A thread's share of an array is VECTOR neighbouring
// columns of ITEMS neighbouring rows. It loads all that it needs and then stores, so its loads are
// in flight together.
//
// Constants: TYPE; VECTOR and ITEMS; WHOLE, if every vector is aligned and inside its row;
// PREFETCH, to ask for the inputs while the previous kernel is still running.
#pragma once

#include "rwkv7/kernels/functions.cuh"

namespace hone::rwkv7_op {

constexpr int kMostShareThreads = 512;

using Half = TYPE;
using Vector = Packed<Half, VECTOR>;

struct Items {
  Vector items[ITEMS];

  __device__ __forceinline__ float operator()(int item, int i) const { return items[item](i); }
};

class Share {
 public:
  /// The last row may be short. The grid has under 2^32 threads.
  __device__ __forceinline__ Share(i64 elements, int width) : elements_(elements), width_(width) {
    let_next_kernel_start();
    const u32 across = static_cast<u32>(width + VECTOR - 1) / VECTOR;
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    first_row_ = i64{index / across} * ITEMS;
    column_ = static_cast<int>(index - index / across * across) * VECTOR;
  }

  /// Waits until the inputs may be read. L2 is coherent, so they may be brought there before.
  template <int kRows>
  __device__ __forceinline__ void begin(const Half* const (&rows)[kRows]) const {
    if constexpr (PREFETCH != 0) {
#pragma unroll
      for (int i = 0; i < kRows * ITEMS; ++i) {
        if (count(i % ITEMS) > 0) prefetch(rows[i / ITEMS] + offset(i % ITEMS));
      }
    }
    wait_for_previous_kernel();
  }

  template <int kRows, int kVectors>
  __device__ __forceinline__ void begin(const Half* const (&rows)[kRows],
                                        const Half* const (&vectors)[kVectors]) const {
#pragma unroll
    for (const Half* vector : vectors) {
      if (PREFETCH != 0 && first_row_ == 0) prefetch(vector + column_);
    }
    begin(rows);
  }

  __device__ __forceinline__ i64 row(int item) const { return first_row_ + item; }

  /// How many of an item's elements are inside the array.
  __device__ __forceinline__ int count(int item) const {
    const i64 left = elements_ - offset(item);
    if (left <= 0) return 0;
    return WHOLE != 0 ? VECTOR : static_cast<int>(min(left, i64{min(width_ - column_, VECTOR)}));
  }

  /// An item's columns of any row of an array.
  __device__ __forceinline__ Vector load(const Half* array, i64 of_row, int item) const {
    const Half* source = array + of_row * width_ + column_;
    const int inside = count(item);
    if (is_one_access(source, inside)) return Vector::load(source);
    return Vector::of([&](int i) { return WHOLE == 0 && i < inside ? to_float(source[i]) : 0; });
  }

  __device__ __forceinline__ void store(Half* array, i64 to_row, int item,
                                        const Vector& vector) const {
    Half* destination = array + to_row * width_ + column_;
    const int inside = count(item);
    if (is_one_access(destination, inside)) return vector.store(destination);
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) {
      if (WHOLE == 0 && i < inside) destination[i] = from_float<Half>(vector(i));
    }
  }

  __device__ __forceinline__ Items rows(const Half* array) const {
    Items loaded;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) loaded.items[item] = load(array, row(item), item);
    return loaded;
  }

  /// Of an array with one element for each column.
  __device__ __forceinline__ Vector vector(const Half* array) const { return load(array, 0, 0); }

  /// Stores value(i) in an item's place.
  template <class Value>
  __device__ __forceinline__ void write(Half* array, int item, Value value) const {
    store(array, row(item), item, Vector::of(value));
  }

  /// The same unrounded, for WHOLE vectors.
  template <class Value>
  __device__ __forceinline__ void write(float* array, int item, Value value) const {
    if (count(item) == VECTOR) Packed<float, VECTOR>::of(value).store(array + offset(item));
  }

  /// Stores value(item, i) in every item's place.
  template <class Value>
  __device__ __forceinline__ void write(Half* array, Value value) const {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item)
      write(array, item, [&](int i) { return value(item, i); });
  }

 private:
  __device__ __forceinline__ i64 offset(int item) const { return row(item) * width_ + column_; }

  __device__ __forceinline__ static bool is_one_access(const Half* start, int inside) {
    return inside == VECTOR && (WHOLE != 0 || reinterpret_cast<u64>(start) % sizeof(Vector) == 0);
  }

  i64 elements_;
  int width_;
  i64 first_row_;
  int column_;
};

/// The token shift. Only the thread that has a sequence's first token touches its state, so none
/// can read what another has already replaced.
class Shift {
 public:
  __device__ __forceinline__ Shift(const Share& share, const Half* x, Half* state, int tokens)
      : share_(share), x_(x), state_(state), tokens_(tokens) {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      if (is_first(item)) last_.items[item] = share.load(x, share.row(item) + tokens - 1, item);
    }
  }

  __device__ __forceinline__ Items previous() const {
    Items loaded;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      loaded.items[item] =
          share_.load(is_first(item) ? state_ : x_,
                      is_first(item) ? sequence(item) : share_.row(item) - 1, item);
    }
    return loaded;
  }

  /// Leaves each sequence's last token in the state.
  __device__ __forceinline__ void advance() const {
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
      if (is_first(item)) share_.store(state_, sequence(item), item, last_.items[item]);
    }
  }

 private:
  __device__ __forceinline__ i64 sequence(int item) const {
    return static_cast<u32>(share_.row(item)) / tokens_;
  }
  __device__ __forceinline__ bool is_first(int item) const {
    return static_cast<u32>(share_.row(item)) % tokens_ == 0;
  }

  const Share& share_;
  const Half* x_;
  Half* state_;
  u32 tokens_;
  Items last_ = {};
};

}  // namespace hone::rwkv7_op
