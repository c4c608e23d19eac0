// The host device's twin of ptx/wgmma.cuh. A product happens at the wait that covers it, so sums
// read too early, or a slab given back too early, make a wrong result.
#pragma once

#include "common/host/mma.cuh"
#include "common/host/tma.cuh"

namespace hone::host {

inline constexpr char kProducts[] = "wgmma";

/// One warp's quarter of a wgmma.
template <class T>
struct WarpgroupProduct {
  LeftOperand a;
  float* sums[kWarpSize];
  const u8* columns;
  int tiles;

  HONE_HARDWARE static float as_tf32(u32 bits) { return __uint_as_float(bits & kTf32Bits); }

  HONE_HARDWARE void take(int lane, const Fragment& fragment) {
    if constexpr (kSame<T, float>) {
      for (int i = 0; i < 4; ++i)
        a.values[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4] = as_tf32(fragment.words[i]);
    } else {
      a.take<T>(lane, fragment);
    }
  }

  HONE_HARDWARE float right(int row, int column) const {
    const u8* element = swizzle(columns + row * 128 + column * sizeof(T), 128);
    if constexpr (kSame<T, float>) {
      return as_tf32(*reinterpret_cast<const u32*>(element));
    } else {
      return widen<T>(*reinterpret_cast<const u16*>(element));
    }
  }

  HONE_HARDWARE void run() const {
    constexpr int kDepth = 32 / sizeof(T);
    for (int tile = 0; tile < tiles; ++tile) {
      float b[16][8] = {};
      for (int i = 0; i < 8 * kDepth; ++i) b[i / 8][i % 8] = right(8 * tile + i % 8, i / 8);
      for (int lane = 0; lane < kWarpSize; ++lane) a.multiply(lane, b, sums[lane] + 4 * tile);
    }
  }
};

template <class T>
struct WgmmaIssue {
  float* sums;
  Fragment a;
  const u8* columns;
  int tiles;

  HONE_HARDWARE static void combine(WgmmaIssue* const* lanes) {
    WarpgroupProduct<T> product = {};
    product.columns = lanes[0]->columns;
    product.tiles = lanes[0]->tiles;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      product.take(lane, lanes[lane]->a);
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

template <class T, int kTiles>
HONE_HARDWARE void wgmma(float (&sums)[kTiles][4], const Fragment& a, const void* slab, int step) {
  host::check_alignment(slab, 1024);
  host::check_bounds(slab, kTiles * 8 * 128, false);
  if (host::lane() == 0) host::check_fenced(slab, kTiles * 8 * 128, false);
  const u8* columns = static_cast<const u8*>(slab) + 32 * step;
  host::with_whole_warp("wgmma", host::WgmmaIssue<T>{sums[0], a, columns, kTiles});
}

}  // namespace hone
