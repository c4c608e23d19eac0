// Factors a strip from its diagonal down, in fp32, one column after another.
//
// A column takes one sum over the team: that of its product with every column at once. This gives
// its norm, the updates of the columns to its right and, from those to its left, a row of V'V.
// A finished column stays as it is in the registers, and its lane keeps the scale that makes it v.
//
// Registers cannot be indexed. So the 8 columns at work are always in slot 0, and their pivots in
// the first 8 rows of the first tile; after them both rotate, and four rotations undo each other.
#pragma once

#include "qr/strip.cuh"

namespace hone::qr_op {

class Panel {
 public:
  /// Of own_column(). Past the last column that is factored it is all zeros.
  Reflector<float> own = {};

  __device__ __forceinline__ Panel(Team& team, Strip& strip) : team_(team), strip_(strip) {
#pragma unroll
    for (int held = 0; held < HELD; ++held) at_work_ += strip.reaches(held, strip.index) ? 1 : 0;
  }

  /// The team's last warp leaves V'V and tau in shared memory, as pack_triangle() takes them.
  __device__ __forceinline__ void factor(int columns) {
#pragma unroll 1
    for (rotations_ = 0; rotations_ < 4; ++rotations_) {
      const int count = min(8, columns - 8 * rotations_);
#pragma unroll 1
      for (int j = 0; j < count;) j += try_column(j) ? 1 : 0;
      rotate();
    }
    if (team_.warp != WARPS - 1) return;
#pragma unroll 1
    for (int j = columns; j < kSide; ++j) team_.shared.gram[j][lane_id()] = 0;
    __syncwarp();
  }

 private:
  // Below this a sum of squares may have lost too much to underflow. Times kBoost no square is
  // that small, and none that was overflows.
  static constexpr float kTinySquares = 0x1p-100F;
  static constexpr float kBoost = 0x1p100F;

  /// The column at work from below its pivot, in every lane that holds those rows.
  using Column = float[HELD][8];

  /// Factors column j of slot 0, or boosts it for a second try.
  __device__ __forceinline__ bool try_column(int j) {
    Column x;
    const float2 sums = products(x, j);
    const float squares = __shfl_sync(kAllLanes, sums.x, 4 * j);
    const float alpha = __shfl_sync(kAllLanes, sums.y, 4 * j);
    const auto reflector = Reflector<float>::of(alpha, squares);
    const bool is_own = lane_id() == 4 * j;
    if (fmaf(alpha, alpha, squares) < kTinySquares && squares != 0) {
      boost(j);
      if (is_own) own.beta = 1 / kBoost;
      return false;
    }
    const float with_v = fmaf(reflector.scale, sums.x, sums.y);
    const int column = (own_column() + 8 * rotations_) % kSide;
    const int pivot = 8 * rotations_ + j;
    update(x, j, column > pivot ? reflector.tau * with_v : 0, reflector.scale);
    if (team_.warp == WARPS - 1)
      team_.shared.gram[pivot][column] = is_own ? reflector.tau : own.scale * with_v;
    if (is_own)
      own = {reflector.beta * (own.beta != 0 ? own.beta : 1), reflector.tau, reflector.scale};
    return true;
  }

  /// Whether a lane's element i of a column of a tile lies below row j of the pivots' 8.
  __device__ __forceinline__ bool is_below(int held, int i, int j) const {
    if (held > 0) return true;
    return !strip_.has_diagonal || (i < 2 ? tile_row(0, i) > j : i / 2 + rotations_ < 4);
  }

  /// Fills x. Returns own_column()'s product with it, and that column's element in the pivot row.
  __device__ __forceinline__ float2 products(Column& x, int j) {
    const int source = 4 * j + (lane_id() & 3);
    float dots[4] = {};
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      if (held > 0 && held >= at_work_) break;
      const Tile& tile = strip_.tiles[held];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float element = __shfl_sync(kAllLanes, tile.at(i / 2, 0, i % 2), source);
        x[held][i] = (held > 0 || at_work_ > 0) && is_below(held, i, j) ? element : 0;
#pragma unroll
        for (int s = 0; s < 4; ++s) dots[s] = fmaf(x[held][i], tile.at(i / 2, s, i % 2), dots[s]);
      }
    }
    if (lane_id() == source && dots[0] == 0 && at_work_ > 0) dots[0] = trace_of(x);
    const float own_dot = over_rows(dots, Add{});
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const Tile& tile = strip_.tiles[0];
      if (!holds_pivot(e, j)) continue;
#pragma unroll
      for (int s = 0; s < 4; ++s) team_.pivot_row()[(lane_id() & ~3) + s] = tile.at(0, s, e);
    }
    return team_.combine_rows(own_dot, Add{});
  }

  __device__ __forceinline__ bool holds_pivot(int e, int j) const {
    return strip_.has_diagonal && tile_row(0, e) == j;
  }

  /// The least float, unless x is all zeros: tau is 0 only then, however small x's squares are.
  __device__ __forceinline__ float trace_of(const Column& x) const {
    u32 bits = 0;
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      u32 of_tile = 0;
#pragma unroll
      for (const float element : x[held]) of_tile |= __float_as_uint(element);
      bits |= held < at_work_ ? of_tile : 0;
    }
    return __uint_as_float(min(bits << 1, 1U));
  }

  /// Scales column j from its pivot down, which changes its reflector only in beta.
  __device__ __forceinline__ void boost(int j) {
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      const float factor = held < at_work_ && tile_column(0) == j ? kBoost : 1;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        strip_.tiles[held].at(i / 2, 0, i % 2) *= is_below(held, i, j - 1) ? factor : 1;
    }
  }

  /// Subtracts v times its weight from each column. Each lane passes that of own_column().
  __device__ __forceinline__ void update(const Column& x, int j, float weight, float scale) {
    float for_x[4];
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      const float for_v = from_slot(weight, s);
      for_x[s] = for_v * scale;
#pragma unroll
      for (int e = 0; e < 2; ++e) {
        if (holds_pivot(e, j)) strip_.tiles[0].at(0, s, e) -= for_v;
      }
    }
    update_half<0>(x, for_x);
    if (rotations_ < 2) update_half<1>(x, for_x);
  }

  template <int kHalf>
  __device__ __forceinline__ void update_half(const Column& x, const float (&weights)[4]) {
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      if (held > 0 && held >= at_work_) break;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const int s = 2 * kHalf + i / 8;
        strip_.tiles[held].at(i % 8 / 2, s, i % 2) -= x[held][i % 8] * weights[s];
      }
    }
  }

  __device__ __forceinline__ void rotate() {
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      const Tile old = strip_.tiles[held];
      for_each_element([&](int t, int s, int e) {
        strip_.tiles[held].at(t, s, e) = old.at(held == 0 ? (t + 1) % 4 : t, (s + 1) % 4, e);
      });
    }
    const int next = lane_id() + 1;
    own = {from_slot(own.beta, next), from_slot(own.tau, next), from_slot(own.scale, next)};
  }

  Team& team_;
  Strip& strip_;
  int at_work_ = 0;  ///< The tiles from the diagonal down come first.
  int rotations_ = 0;
};

}  // namespace hone::qr_op
