// Factors a strip from its diagonal down, in fp32, one column after another.
//
// A column takes one sum over the team: that of its product with every column at once. This gives
// its norm, the updates of the columns to its right and, from those to its left, a row of V'V.
// A finished column stays as it is in the registers, and its lane keeps the scale that makes it v.
//
// Registers cannot be indexed. So the 8 columns at work are always in slot 0, and their pivots in
// the first 8 rows of the first tile; after them both rotate, and four rotations undo each other.
#pragma once

#include "qr/kernels/strip.cuh"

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

  /// All that a column's step needs from the other lanes and warps.
  struct Sums {
    float squares;
    float alpha;
    float dots[4];    ///< Of each of the lane's columns with the one at work.
    float pivots[4];  ///< Their elements in the pivot row.
  };

  /// Factors column j of slot 0, or boosts it for a second try. Its time is all latency, so nothing
  /// branches on the data until the end.
  __device__ __forceinline__ bool try_column(int j) {
    if constexpr (kTeamWarps > 1) share_pivot_row(j);
    Column x;
    float dots[4] = {};
    const float trace = multiply(dots, x, j);
    const Sums sums =
        kTeamWarps == 1 ? sum_over_warp(dots, x, trace, j) : sum_over_team(dots, trace, j);
    const bool is_tiny =
        fmaf(sums.alpha, sums.alpha, sums.squares) < kTinySquares && sums.squares != 0;
    const auto reflector = Reflector<float>::of(sums.alpha, sums.squares, is_tiny);

    float with_v[4];
#pragma unroll
    for (int s = 0; s < 4; ++s) with_v[s] = fmaf(reflector.scale, sums.dots[s], sums.pivots[s]);
    const bool is_own = lane_id() == 4 * j;
    const float for_gram = is_own ? reflector.tau : own.scale * of_own_slot(with_v);
    store_shared_if(team_.warp == WARPS - 1,
                    &team_.shared.gram[8 * rotations_ + j][(own_column() + 8 * rotations_) % kSide],
                    for_gram);
    own.beta = is_own ? reflector.beta * unboost_ : own.beta;
    own.tau = is_own ? reflector.tau : own.tau;
    own.scale = is_own ? reflector.scale : own.scale;
    update(x, j, reflector, with_v);

    unboost_ = is_tiny ? 1 / kBoost : 1;
    // All lanes agree, but only a vote tells the compiler so.
    const bool tries_again = __any_sync(kAllLanes, is_tiny ? 1 : 0) != 0;
    if (tries_again) boost(j);
    return !tries_again;
  }

  __device__ __forceinline__ static float of_own_slot(const float (&slots)[4]) {
    const bool is_odd = (lane_id() & 1) != 0;
    const float low = is_odd ? slots[1] : slots[0];
    const float high = is_odd ? slots[3] : slots[2];
    return (lane_id() & 2) != 0 ? high : low;
  }

  /// Whether a lane's element i of a column of a tile lies below row j of the pivots' 8.
  __device__ __forceinline__ bool is_below(int held, int i, int j) const {
    if (held > 0) return true;
    return !strip_.has_diagonal || (i < 2 ? tile_row(0, i) > j : i / 2 + rotations_ < 4);
  }

  /// Fills x, and adds its products with the lane's columns to `dots`. Returns the least float, or
  /// 0 if x is all zeros: tau may be 0 only then, however small x's squares are.
  __device__ __forceinline__ float multiply(float (&dots)[4], Column& x, int j) const {
    u32 bits = 0;
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      if (held > 0 && held >= at_work_) break;
      const Tile& tile = strip_.tiles[held];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float element =
            __shfl_sync(kAllLanes, tile.at(i / 2, 0, i % 2), 4 * j + (lane_id() & 3));
        x[held][i] = (held > 0 || at_work_ > 0) && is_below(held, i, j) ? element : 0;
        bits |= __float_as_uint(x[held][i]);
#pragma unroll
        for (int s = 0; s < 4; ++s) dots[s] = fmaf(x[held][i], tile.at(i / 2, s, i % 2), dots[s]);
      }
    }
    return __uint_as_float(min(bits << 1, 1U));
  }

  __device__ __forceinline__ float in_pivot_row(int s, int j) const {
    return j % 2 == 0 ? strip_.tiles[0].at(0, s, 0) : strip_.tiles[0].at(0, s, 1);
  }

  __device__ __forceinline__ void share_pivot_row(int j) const {
    const bool holds_it = strip_.has_diagonal && (lane_id() & 3) == j / 2;
#pragma unroll
    for (int s = 0; s < 4; ++s)
      store_shared_if(holds_it, team_.pivot_row() + (lane_id() & ~3) + s, in_pivot_row(s, j));
  }

  /// A lone warp needs no shared memory, and each quad can find the squares for itself.
  __device__ __forceinline__ Sums sum_over_warp(const float (&dots)[4], const Column& x,
                                                float trace, int j) const {
    float squares = 0;
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      if (held > 0 && held >= at_work_) break;
#pragma unroll
      for (const float element : x[held]) squares = fmaf(element, element, squares);
    }
    Sums sums{sum_over_lanes<4>(squares + trace),
              __shfl_sync(kAllLanes, in_pivot_row(0, j), 4 * j + j / 2)};
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      sums.dots[s] = sum_over_lanes<4>(dots[s]);
      sums.pivots[s] = from_slot(in_pivot_row(s, j), j / 2);
    }
    return sums;
  }

  __device__ __forceinline__ Sums sum_over_team(float (&dots)[4], float trace, int j) {
    dots[0] += tile_column(0) == j ? trace : 0;
    const float2 own_sums = team_.combine_rows(over_rows(dots, Add{}), Add{});
    Sums sums{__shfl_sync(kAllLanes, own_sums.x, 4 * j), __shfl_sync(kAllLanes, own_sums.y, 4 * j)};
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      sums.dots[s] = from_slot(own_sums.x, s);
      sums.pivots[s] = from_slot(own_sums.y, s);
    }
    return sums;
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

  /// Applies the reflector to the columns on the right of the one at work.
  __device__ __forceinline__ void update(const Column& x, int j, const Reflector<float>& reflector,
                                         const float (&with_v)[4]) {
    float for_x[4];
#pragma unroll
    for (int s = 0; s < 4; ++s) {
      const bool is_on_right = s == 0 ? tile_column(0) > j : s + rotations_ < 4;
      const float for_v = (is_on_right ? reflector.tau : 0) * with_v[s];
      for_x[s] = for_v * reflector.scale;
#pragma unroll
      for (int e = 0; e < 2; ++e) {
        if (strip_.has_diagonal && tile_row(0, e) == j) strip_.tiles[0].at(0, s, e) -= for_v;
      }
    }
    update_half<0>(x, for_x);
    if (HELD == 1 || rotations_ < 2) update_half<1>(x, for_x);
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
  float unboost_ = 1;
};

}  // namespace hone::qr_op
