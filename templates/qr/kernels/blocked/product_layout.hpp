// How the blocked method's products cut up their work. Plans and kernels both include this file.
#pragma once

namespace hone::qr_op {

/// Of qr_product.
struct ProductTiling {
  static constexpr int kStages = 3;
  static constexpr int kTileM = 64;
  static constexpr int kWarpN = 32;

  int element_bytes;
  int tile_n;
  int tile_k = 128 / element_bytes;
  /// A warp has two accumulators for each element. Those of 64 rows in fp64 would not fit.
  int warp_m = element_bytes == 4 && tile_n > kWarpN ? 64 : 32;
  int threads = 32 * (kTileM / warp_m) * (tile_n / kWarpN);
  int shared_bytes = kStages * (operand_bytes(kTileM) + operand_bytes(tile_n));

  /// Enough for a k-tile in either layout. Lines have 4 elements of padding along K, else 32 bytes.
  constexpr int operand_bytes(int extent) const {
    const int along_k = extent * (tile_k + 4) * element_bytes;
    const int across_k = tile_k * (extent * element_bytes + 32);
    return along_k > across_k ? along_k : across_k;
  }
};

/// Of qr_warpgroup_product, whose tiles are square.
struct WarpgroupTiling {
  static constexpr int kStages = 4;
  static constexpr int kTileSide = 128;
  static constexpr int kTileK = 32;
  static constexpr int kThreads = 384;
  /// A stage has a padded k-tile of a, the two parts of one of b, and its job. The ring comes last.
  static constexpr int kSharedBytes = kStages * (kTileSide * (3 * kTileK + 4) * 4 + 1024) + 1024;
};

}  // namespace hone::qr_op
