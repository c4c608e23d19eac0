// Some rows of one head's state in registers, and the tokens' steps on them.
//
// The rows of a state are independent. Eight lanes share a row: the one in place p has columns 4p
// to 4p + 3 and the four that are 32 further on. They are every second lane, so that neighbours
// read the same columns of a token. Shared memory then serves a 16-byte load in half the time.
#pragma once

#include "rwkv7/kernels/functions.cuh"

namespace hone::rwkv7_op {

/// One token of one head, in shared memory.
struct alignas(16) Token {
  float r[kHead];
  float loss[kHead];  ///< w - 1, which keeps its digits where w is nearly 1.
  float k[kHead];
  float v[kHead];
  float neg_u[kHead];
  float u_a[kHead];
};

__device__ __forceinline__ float loss_of(float d) {
  constexpr float kExpMinusHalf = 0.60653066F;
  return expm1f(-kExpMinusHalf * sigmoid(d));
}

template <class State, int kRows>
class StateRows {
 public:
  /// A value for each of the thread's rows.
  struct ForRows {
    float values[kRows];

    template <class T>
    __device__ __forceinline__ void store(T* destination) const {
      if constexpr (kRows == 1) {
        *destination = from_float<T>(values[0]);
      } else {
        Packed<T, kRows>::of([&](int row) { return values[row]; }).store(destination);
      }
    }
  };

  /// `head` is [64, 64], and the block's rows start at `block_row`.
  __device__ __forceinline__ StateRows(State* head, int block_row)
      : first_row_(block_row + kRows * (thread_id() / (kStride * kStateLanes) * kStride +
                                        thread_id() % kStride)),
        start_(head + first_row_ * kHead + first_column()) {}

  __device__ __forceinline__ int first_row() const { return first_row_; }

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      const auto four = Packed<State, 4>::load(start_ + i * kHead / 2);
#pragma unroll
      for (int j = 0; j < 4; ++j) s_[i / 2][i % 2 * 4 + j] = four(j);
    }
  }

  __device__ __forceinline__ void store() const {
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      Packed<State, 4>::of([&](int j) {
        return s_[i / 2][i % 2 * 4 + j];
      }).store(start_ + i * kHead / 2);
    }
  }

  __device__ __forceinline__ void scale(float factor) {
#pragma unroll
    for (int i = 0; i < 8 * kRows; ++i) s_[i / 8][i % 8] *= factor;
  }

  /// Takes `count` steps. Whole warps call it, and for each token, one of the lanes that share
  /// these rows calls put(its index, its outputs).
  template <class AnyToken, class Put>
  __device__ __forceinline__ void advance(const AnyToken* tokens, int count, Put put) {
    int done = 0;
#pragma unroll 1
    for (; done + kRunTokens <= count; done += kRunTokens) {
      const ForRows outputs = summed<kRunTokens>(run<kRunTokens>(tokens + done));
      if (turn() < kRunTokens) put(done + turn(), outputs);
    }
#pragma unroll 1
    for (; done < count; ++done) {
      const ForRows outputs = summed<1>(step(tokens[done]));
      if (turn() == 0) put(done, outputs);
    }
  }

 private:
  static constexpr int kStride = 2;
  /// A longer run of many rows would overflow the instruction cache.
  static constexpr int kRunTokens = kRows == 1 ? kStateLanes : 16 / kRows;

  __device__ __forceinline__ static int place() { return lane_id() / kStride % kStateLanes; }
  __device__ __forceinline__ static int first_column() { return 4 * place(); }
  /// The token of a run whose outputs end up in this lane: its place with the bits reversed.
  __device__ __forceinline__ static int turn() { return static_cast<int>(__brev(place()) >> 29); }

  /// From the lane whose turn differs in `bit`.
  __device__ __forceinline__ static float swapped(float value, int bit) {
    return __shfl_xor_sync(kAllLanes, value, kStride * kStateLanes / (2 * bit));
  }

  struct Columns {
    Packed<float, 4> low;
    Packed<float, 4> high;

    __device__ __forceinline__ explicit Columns(const float* all)
        : low(Packed<float, 4>::load(all + first_column())),
          high(Packed<float, 4>::load(all + first_column() + kHead / 2)) {}

    __device__ __forceinline__ float operator()(int j) const {
      return j < 4 ? low(j) : high(j - 4);
    }
  };

  /// This lane's part of the rows' products with a vector.
  __device__ __forceinline__ ForRows times(const Columns& vector) const {
    ForRows parts;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float sums[2] = {};
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j % 2] = fmaf(s_[row][j], vector(j), sums[j % 2]);
      parts.values[row] = sums[0] + sums[1];
    }
    return parts;
  }

  /// Finishes sums that already cover kCovered lanes.
  template <int kCovered>
  __device__ __forceinline__ static ForRows summed(ForRows parts) {
#pragma unroll
    for (int bit = kCovered; bit < kStateLanes; bit *= 2) {
#pragma unroll
      for (float& part : parts.values) part += swapped(part, bit);
    }
    return parts;
  }

  /// Returns this lane's part of the outputs.
  __device__ __forceinline__ ForRows step(const Token& token) {
    const Columns neg_u(token.neg_u);
    const Columns loss(token.loss);
    const Columns k(token.k);
    const Columns u_a(token.u_a);
    const Columns r(token.r);
    const auto v = Packed<float, kRows>::load(token.v + first_row_);
    const ForRows removed = summed<1>(times(neg_u));
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float decayed = fmaf(s_[row][j], loss(j), s_[row][j]);
        s_[row][j] = fmaf(removed.values[row], u_a(j), fmaf(v(row), k(j), decayed));
      }
    }
    return times(r);
  }

  /// Steps through kTokens. A lane gets the outputs of token turn() % kTokens, summed over kTokens
  /// lanes. Two lanes swap the halves that they do not keep, so one shuffle serves two tokens. The
  /// order of the additions is that of summed(), and so are the bits.
  template <int kTokens, class AnyToken>
  __device__ __forceinline__ ForRows run(const AnyToken* tokens) {
    if constexpr (kTokens == 1) {
      return step(*tokens);
    } else {
      constexpr int kHalf = kTokens / 2;
      const ForRows early = run<kHalf>(tokens);
      const ForRows late = run<kHalf>(tokens + kHalf);
      const bool keeps_late = (turn() & kHalf) != 0;
      ForRows kept;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const float given = keeps_late ? early.values[row] : late.values[row];
        kept.values[row] =
            (keeps_late ? late.values[row] : early.values[row]) + swapped(given, kHalf);
      }
      return kept;
    }
  }

  int first_row_;
  State* start_;
  float s_[kRows][8];
};

}  // namespace hone::rwkv7_op
