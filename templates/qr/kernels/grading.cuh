// Finds the strips whose small rows would lose digits in fp16, and so need wide tiles.
//
// Any matrix has a few small elements by chance. In a tile, a small row makes 1 in 32 of them
// small, a large row nearly all, and rows of falling size a whole corner.
//
// Constants: KEEPS_ROWS, without which no strip needs them.
#pragma once

#include "qr/kernels/strip.cuh"

namespace hone::qr_op {

static_assert(KEEPS_ROWS == 0 || PARTS == 2, "a wide tile takes the room of two parts");

/// Two fp16 parts still hold 21 bits of a number of this size.
constexpr float kLeastNarrow = 0x1p-4F;

__device__ __forceinline__ int count_at_least(const Tile& tile, float size) {
  float counts[4] = {};
  for_each_element(
      [&](int t, int s, int e) { counts[s] += fabsf(tile.at(t, s, e)) >= size ? 1.0F : 0.0F; });
  return __reduce_add_sync(kAllLanes,
                           static_cast<int>((counts[0] + counts[1]) + (counts[2] + counts[3])));
}

__device__ __forceinline__ bool are_beyond_chance(int small, int all) { return 48 * small > all; }

/// For a strip of A, with its columns scaled. Its zeros lose nothing.
__device__ __forceinline__ bool has_small_rows(Team& team, const Strip& strip, int m, int n) {
  const int columns = min(kSide, n - kSide * strip.index);
  bool found = false;
#pragma unroll
  for (int held = 0; held < HELD; ++held) {
    if (strip.level(held) < 0) break;
    const int rows = min(kSide, m - kSide * strip.level(held));
    // The few rows of a last tile are too small a sample to judge on their own.
    const int padding = (min(kSide, m) - rows) * columns;
    const int large = count_at_least(strip.tiles[held], kLeastNarrow);
    if (!are_beyond_chance(rows * columns - large, large + padding)) continue;
    const int nonzero = count_at_least(strip.tiles[held], 0x1p-149F);
    found = found || are_beyond_chance(nonzero - large, large + padding);
  }
  return team.any(found);
}

/// For a strip of V from its diagonal down, times kPackedScale. Here zeros count as small: with
/// sparse reflectors, elements of Q can shrink from panel to panel though none of V is small.
__device__ __forceinline__ bool has_small_reflectors(Team& team, const Strip& strip, int m, int k) {
  // A tall panel's elements are all rather small, and this much still has 18 bits.
  constexpr float kLeast = kLeastNarrow / 8;
  const int columns = min(kSide, k - kSide * strip.index);
  bool found = false;
#pragma unroll
  for (int held = 0; held < HELD; ++held) {
    if (!strip.reaches(held, strip.index)) break;
    const int rows = min(kSide, m - kSide * strip.level(held));
    const bool is_first = held == 0 && strip.has_diagonal;
    const int all = rows * columns - (is_first ? columns * (columns + 1) / 2 : 0);
    const int large = count_at_least(strip.tiles[held], kLeast) - (is_first ? kSide : 0);
    found = found || are_beyond_chance(all - large, is_first ? all : kSide * columns);
  }
  return team.any(found);
}

}  // namespace hone::qr_op
