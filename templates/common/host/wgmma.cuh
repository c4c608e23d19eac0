// The host device's twin of ptx/wgmma.cuh. A product happens at the wait that covers it, so sums
// read too early, or a slab given back too early, make a wrong result.
#pragma once

#include "common/host/mma.cuh"
#include "common/host/tma.cuh"

namespace hone::host {

inline constexpr char kProducts[] = "wgmma";

/// One warp's quarter of a wgmma.
struct GroupProduct {
  LeftOperand a;
  float* sums[kWarpSize];
  const u8* columns;
  int tiles;

  HONE_HARDWARE void run() const {
    for (int tile = 0; tile < tiles; ++tile) {
      float b[16][8];
      for (int n = 0; n < 8; ++n) {
        for (int k = 0; k < 16; ++k) {
          const u8* element = swizzle(columns + (8 * tile + n) * 128 + 2 * k, 128);
          b[k][n] = widen_f16(*reinterpret_cast<const u16*>(element));
        }
      }
      for (int lane = 0; lane < kWarpSize; ++lane) a.multiply(lane, b, sums[lane] + 4 * tile);
    }
  }
};

struct WgmmaIssue {
  float* sums;
  Fragment a;
  const u8* columns;
  int tiles;

  HONE_HARDWARE static void combine(WgmmaIssue* const* lanes) {
    GroupProduct product;
    product.columns = lanes[0]->columns;
    product.tiles = lanes[0]->tiles;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      product.a.take(lane, lanes[lane]->a);
      product.sums[lane] = lanes[lane]->sums;
    }
    defer(warp_queue(kProducts), product);
  }
};

struct WgmmaCommit {
  HONE_HARDWARE static void combine(WgmmaCommit* const* /*lanes*/) {
    block->commit(warp_queue(kProducts));
  }
};

struct WgmmaWait {
  int pending;

  HONE_HARDWARE static void combine(WgmmaWait* const* lanes) {
    const Queue products = warp_queue(kProducts);
    block->complete(products, block->last_commit(products) - lanes[0]->pending);
  }
};

}  // namespace hone::host

namespace hone {

template <int kTiles>
void pin_registers(float (&/*sums*/)[kTiles][4]) {}

inline void wgmma_begin() {}

HONE_HARDWARE void wgmma_commit() { host::with_whole_warp("wgmma_commit", host::WgmmaCommit{}); }

template <int kPending>
HONE_HARDWARE void wgmma_wait() {
  host::with_whole_warp("wgmma_wait", host::WgmmaWait{kPending});
}

template <int kTiles>
HONE_HARDWARE void wgmma(float (&sums)[kTiles][4], const Fragment& a, const void* slab, int step) {
  host::check_alignment(slab, 1024);
  host::check_bounds(slab, kTiles * 8 * 128, false);
  if (host::lane() == 0) host::check_fenced(slab, kTiles * 8 * 128, false);
  const u8* columns = static_cast<const u8*>(slab) + 32 * step;
  host::with_whole_warp("wgmma", host::WgmmaIssue{sums[0], a, columns, kTiles});
}

}  // namespace hone
