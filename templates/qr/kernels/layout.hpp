// What QR's plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::qr_op {

/// The rows and the columns of a tile, and so the width of a strip and of a panel.
constexpr int kSide = 32;

/// A tile in fp16, as one part or as the sum of two.
constexpr int packed_tile_bytes(int parts) { return kSide * kSide * 2 * parts; }
constexpr int kTriangleBytes = packed_tile_bytes(2);

/// A panel's tiles are narrow (tile.cuh), with a T, or wide (wide_tile.cuh), with none.
struct alignas(128) PanelHeader {
  float tau[kSide];
  unsigned is_wide;
};
constexpr int kPanelHeaderBytes = sizeof(PanelHeader);

/// Where panel `panel` starts among a matrix's packed panels. Each is a header, its T, then the
/// tiles of its V from the diagonal down to the last of `tile_rows`.
constexpr int packed_panel_offset(int panel, int tile_rows, int parts) {
  const int tiles_before = panel * tile_rows - panel * (panel - 1) / 2;
  return panel * (kPanelHeaderBytes + kTriangleBytes) + tiles_before * packed_tile_bytes(parts);
}

/// The size of team.cuh's TeamShared.
constexpr int team_shared_bytes(int held, int warps, int cluster) {
  constexpr int kFloatTileBytes = kSide * kSide * 4;
  const int inboxes = cluster > 1 ? 2 * (cluster - 1) * kFloatTileBytes : 32;
  return (held * warps + warps + 1) * kFloatTileBytes + kTriangleBytes + inboxes +
         2 * (warps + 1) * kSide * 4 + 32;
}

/// The reflectors that the checks apply together.
constexpr int kExactBlock = 64;
/// The checks sum a column of more rows than this in parts.
constexpr int kPartRows = 1024;

/// Which elements a copy takes from its source.
enum class Part { all, upper, reflectors, identity };

/// Kinds of test matrix. families.cuh makes them.
enum class Family {
  dense,
  rank_deficient,
  nearly_rank_deficient,
  clustered,
  band,
  upper,
  diagonal,
  row_scaled,
  nearly_collinear,
  exactly_low_rank,
  huge,
  tiny,
  subnormal,
  mixed,  ///< Of those above. Those below are also judged row by row.
  falling_rows,
  heavy_rows,
  light_rows,
};

}  // namespace hone::qr_op
