// 32 columns of a matrix, top to bottom, in the registers of a team.
//
// The tiles are dealt out to the warps in turn, HELD to each, from the one on the diagonal down and
// then on from the top. So the diagonal tile is always the first warp's first, and the tiles below
// any row are spread evenly.
#pragma once

#include "common/pipeline/scheduler.cuh"
#include "qr/kernels/team.cuh"

namespace hone::qr_op {

/// A batch in a kernel's arguments, with its unit stride known to the compiler.
template <class T>
__device__ __forceinline__ Matrix<T> matrix_of(T* data, i64 leading, i64 matrix_stride, i64 index) {
  return {data + index * matrix_stride, COLUMN_MAJOR ? 1 : leading, COLUMN_MAJOR ? leading : 1};
}

__device__ __forceinline__ int tiles_for(int count) { return pieces(count, kSide); }

/// As two factors, since it may be beyond a float's range.
__device__ __forceinline__ float2 wide_power_of_two(int exponent) {
  const int half = exponent >> 1;
  return {power_of_two(half), power_of_two(exponent - half)};
}

/// Which strip of which matrix a team works on. Matrices go in groups, and within a group strip by
/// strip: a large group leaves a team less to wait for, and a small one keeps the panels in L2.
struct Job {
  u32 matrix;
  int strip;

  __device__ __forceinline__ Job(u32 number, u32 batch, u32 group, u32 strips) {
    const GroupedTile tile(number, batch, strips, group);
    matrix = tile.row;
    strip = static_cast<int>(tile.column);
  }
};

class Strip {
 public:
  const int index;
  const bool has_diagonal;  ///< Whether tiles[0] is on the matrix's diagonal.
  Tile tiles[HELD];

  __device__ __forceinline__ Strip(const Team& team, int strip, int rows)
      : index(strip),
        has_diagonal(team.place() == 0 && strip < tiles_for(rows)),
        team_(team),
        count_(tiles_for(rows)) {}

  /// A tile's place down the matrix, or -1 if the warp has no such tile.
  __device__ __forceinline__ int level(int held) const {
    const int place = held * kTeamWarps + team_.place();
    const int down = (index < count_ ? index : 0) + place;
    return place >= count_ ? -1 : down < count_ ? down : down - count_;
  }

  /// Whether a tile is level with the diagonal of `panel`, or below it.
  __device__ __forceinline__ bool reaches(int held, int panel) const {
    return level(held) >= panel;
  }

  /// How far an element of a tile lies below the matrix's diagonal.
  __device__ __forceinline__ int depth(int held, int row, int column) const {
    return kSide * (level(held) - index) + row - column;
  }

  /// Tiles above `first_level` become zero.
  __device__ __forceinline__ void load(Matrix<const float> matrix, int rows, int columns,
                                       int first_level = 0) {
#pragma unroll 1
    for (int held = 0; held < HELD; ++held) {
      const int row = kSide * max(level(held), 0);
      team_.stage(held).fetch(matrix.from(row, kSide * index),
                              reaches(held, first_level) ? rows - row : 0, columns - kSide * index);
    }
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
    for_each([&](float& element, int held, int t, int s, int e) {
      element = team_.stage(held).own(t, s, e);
    });
  }

  /// Leaves the tiles in shared memory, as store() wants them.
  __device__ __forceinline__ void stage() {
    for_each([&](float element, int held, int t, int s, int e) {
      team_.stage(held).own(t, s, e) = element;
    });
    __syncwarp();
  }

  /// Stores value(element, depth, column within the strip).
  template <class Value>
  __device__ __forceinline__ void store(Matrix<float> matrix, int rows, int columns,
                                        Value value) const {
#pragma unroll 1
    for (int held = 0; held < HELD; ++held) {
      const int row = kSide * level(held);
      if (row < 0 || row >= rows) continue;
      team_.stage(held).store(
          matrix.from(row, kSide * index), rows - row, columns - kSide * index,
          [&](float element, int i, int j) { return value(element, depth(held, i, j), j); });
    }
  }

  /// Calls visit(element, held, t, s, e).
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      for_each_element([&](int t, int s, int e) { visit(tiles[held].at(t, s, e), held, t, s, e); });
    }
  }

  /// The power of two of own_column()'s largest element: it is from 1 to 2 times 2 to this.
  __device__ __forceinline__ int largest_exponent(Team& team) {
    float sizes[4] = {};
    for_each(
        [&](float element, int, int, int s, int) { sizes[s] = fmaxf(sizes[s], fabsf(element)); });
    const u32 bits =
        __float_as_uint(team.combine_rows(over_rows(sizes, LargerBits{}), LargerBits{}).x);
    constexpr u32 kLeastNormal = 1 << 23;
    return bits >= kLeastNormal ? static_cast<int>(bits >> 23) - 127
                                : -118 - __clz(static_cast<int>(bits));
  }

  /// Multiplies each column by 2 to a power. Each lane passes that of own_column().
  __device__ __forceinline__ void scale_columns(int exponent) {
    const float2 own = wide_power_of_two(exponent);
    float2 factors[4];
#pragma unroll
    for (int s = 0; s < 4; ++s) factors[s] = {from_slot(own.x, s), from_slot(own.y, s)};
    for_each([&](float& element, int, int, int s, int) {
      element = element * factors[s].x * factors[s].y;
    });
  }

 private:
  const Team& team_;
  int count_;
};

}  // namespace hone::qr_op
