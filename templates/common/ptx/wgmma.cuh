// The asynchronous tensor-core product of four warps (sm_90a).
//
// The order of use is wgmma_begin, any number of wgmma, wgmma_commit, and at last wgmma_wait.
// Until then the operands must not change and the sums must not be read.
#pragma once

#include "common/ptx/block.cuh"

namespace hone {

/// Keeps the compiler from moving any use of the sums across this point.
template <int kTiles>
__device__ __forceinline__ void pin_registers(float (&sums)[kTiles][4]) {
#pragma unroll
  for (auto& tile : sums) {
    asm volatile("" : "+f"(tile[0]), "+f"(tile[1]), "+f"(tile[2]), "+f"(tile[3])::"memory");
  }
}

__device__ __forceinline__ void wgmma_begin() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `kPending` commits.
template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// An asm statement cannot take an array, so its operands are spelt out.
#define HONE_TILE(t) "+f"(sums[t][0]), "+f"(sums[t][1]), "+f"(sums[t][2]), "+f"(sums[t][3])
#define HONE_EIGHT_TILES(t)                                                             \
  HONE_TILE(t), HONE_TILE(t + 1), HONE_TILE(t + 2), HONE_TILE(t + 3), HONE_TILE(t + 4), \
      HONE_TILE(t + 5), HONE_TILE(t + 6), HONE_TILE(t + 7)

/// sums[64, n] += a[64, 16] b' in fp16, for n of 64 or 128; each warp has 16 rows of a and of the
/// sums. b is columns 16 `step` onward of an [n, 64] slab in shared memory (see swizzle.cuh).
template <int kTiles>
__device__ __forceinline__ void wgmma(float (&sums)[kTiles][4], const Fragment& a, const void* slab,
                                      int step) {
  static_assert(kTiles == 8 || kTiles == 16);
  constexpr u64 kSwizzle128 = 1ULL << 62;
  constexpr u64 kEightRowsApart = u64{1024 / 16} << 32;
  const u64 b = kSwizzle128 | kEightRowsApart | ((shared_address(slab) & 0x3FFFF) / 16 + 2 * step);
  if constexpr (kTiles == 8) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
        "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
        : HONE_EIGHT_TILES(0)
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
        "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
        : HONE_EIGHT_TILES(0), HONE_EIGHT_TILES(8)
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b));
  }
}

#undef HONE_EIGHT_TILES
#undef HONE_TILE

}  // namespace hone
