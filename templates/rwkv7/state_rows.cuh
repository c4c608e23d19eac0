// Some rows of one head's state in registers, and one token's step on them.
//
// The rows of a state are independent. Eight lanes share a row: lane l has columns 4l to 4l + 3 and
// the four that are 32 further on.
#pragma once

#include "rwkv7/functions.cuh"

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
  /// `head` is [64, 64]. The thread has kRows rows from `first_row`.
  __device__ __forceinline__ StateRows(State* head, int first_row)
      : start_(head + first_row * kHead + first_column()), first_row_(first_row) {}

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

  /// The whole warp calls this. Lane l of a row's eight gets the output of row l % kRows.
  __device__ __forceinline__ float step(const Token& token) {
    const Columns neg_u(token.neg_u);
    const Columns loss(token.loss);
    const Columns k(token.k);
    const Columns u_a(token.u_a);
    const Columns r(token.r);
    float own = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float removed = dot(s_[row], neg_u);
      const float v = token.v[first_row_ + row];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        s_[row][j] = fmaf(removed, u_a(j), fmaf(v, k(j), fmaf(s_[row][j], loss(j), s_[row][j])));
      }
      const float output = dot(s_[row], r);
      own = lane_id() % kRows == row ? output : own;
    }
    return own;
  }

 private:
  __device__ __forceinline__ static int first_column() { return 4 * (lane_id() % kStateLanes); }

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

  __device__ __forceinline__ static float dot(const float (&row)[8], const Columns& columns) {
    float sums[2] = {};
#pragma unroll
    for (int j = 0; j < 8; ++j) sums[j % 2] = fmaf(row[j], columns(j), sums[j % 2]);
    return sum_over_lanes<kStateLanes>(sums[0] + sums[1]);
  }

  State* start_;
  int first_row_;
  float s_[kRows][8];
};

}  // namespace hone::rwkv7_op
