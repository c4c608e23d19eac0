// The product of ptx/wgmma.cuh in other types and widths (sm_90a). It is used in the same order.
#pragma once

#include "common/ptx/wgmma.cuh"

namespace hone {

// An asm statement takes neither an array nor a computed string, so its forms are spelt out.
#define HONE_TILE(t) "+f"(sums[t][0]), "+f"(sums[t][1]), "+f"(sums[t][2]), "+f"(sums[t][3])
#define HONE_FOUR_TILES(t) HONE_TILE(t), HONE_TILE(t + 1), HONE_TILE(t + 2), HONE_TILE(t + 3)
#define HONE_INPUTS "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b)
#define HONE_WGMMA(depth_and_types, flags)                                                  \
  if constexpr (kTiles == 2) {                                                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n16" depth_and_types                      \
                 " {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, " flags ";"   \
                 : HONE_TILE(0), HONE_TILE(1)                                               \
                 : HONE_INPUTS);                                                            \
  } else if constexpr (kTiles == 4) {                                                       \
    asm volatile("wgmma.mma_async.sync.aligned.m64n32" depth_and_types                      \
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}," \
                 " {%16, %17, %18, %19}, %20, " flags ";"                                   \
                 : HONE_FOUR_TILES(0)                                                       \
                 : HONE_INPUTS);                                                            \
  } else {                                                                                  \
    asm volatile(                                                                           \
        "wgmma.mma_async.sync.aligned.m64n64" depth_and_types                               \
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"           \
        " %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}," \
        " {%32, %33, %34, %35}, %36, " flags ";"                                            \
        : HONE_FOUR_TILES(0), HONE_FOUR_TILES(4)                                            \
        : HONE_INPUTS);                                                                     \
  }

/// As wgmma(), for n of 16, 32 or 64 and a T of f16, bf16 or float. A float is read as TF32: a step
/// is then 8 columns, and `a` is laid out as for mma_tf32().
template <class T, int kTiles>
__device__ __forceinline__ void typed_wgmma(float (&sums)[kTiles][4], const Fragment& a,
                                            const void* slab, int step) {
  static_assert(kTiles == 2 || kTiles == 4 || kTiles == 8);
  constexpr u64 kSwizzle128 = 1ULL << 62;
  constexpr u64 kEightRowsApart = u64{1024 / 16} << 32;
  const u64 b = kSwizzle128 | kEightRowsApart | ((shared_address(slab) & 0x3FFFF) / 16 + 2 * step);
  if constexpr (kSame<T, f16>) {
    HONE_WGMMA("k16.f32.f16.f16", "1, 1, 1, 0")
  } else if constexpr (kSame<T, bf16>) {
    HONE_WGMMA("k16.f32.bf16.bf16", "1, 1, 1, 0")
  } else {
    HONE_WGMMA("k8.f32.tf32.tf32", "1, 1, 1")
  }
}

#undef HONE_WGMMA
#undef HONE_INPUTS
#undef HONE_FOUR_TILES
#undef HONE_TILE

}  // namespace hone
