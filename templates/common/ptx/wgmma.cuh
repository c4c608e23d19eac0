// The asynchronous tensor-core product of a warpgroup (sm_90a).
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

// An asm statement takes neither an array nor a computed string, so its forms are spelt out.
#define HONE_1_TILE(t) "+f"(sums[t][0]), "+f"(sums[t][1]), "+f"(sums[t][2]), "+f"(sums[t][3])
#define HONE_2_TILES(t) HONE_1_TILE(t), HONE_1_TILE(t + 1)
#define HONE_4_TILES(t) HONE_2_TILES(t), HONE_2_TILES(t + 2)
#define HONE_8_TILES(t) HONE_4_TILES(t), HONE_4_TILES(t + 4)
#define HONE_16_TILES(t) HONE_8_TILES(t), HONE_8_TILES(t + 8)
#define HONE_2_NAMES "%0, %1, %2, %3, %4, %5, %6, %7"
#define HONE_4_NAMES HONE_2_NAMES ", %8, %9, %10, %11, %12, %13, %14, %15"
#define HONE_8_NAMES \
  HONE_4_NAMES ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HONE_12_NAMES \
  HONE_8_NAMES ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define HONE_16_NAMES \
  HONE_12_NAMES ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HONE_WGMMA_N(tiles, n, inputs, k_and_types, flags)                                      \
  if constexpr (kTiles == (tiles)) {                                                            \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n k_and_types " {" HONE_##tiles##_NAMES   \
                 "}, " inputs ", " flags ";"                                                    \
                 : HONE_##tiles##_TILES(0)                                                      \
                 : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b)); \
  }
#define HONE_WGMMA(k_and_types, flags)                                 \
  HONE_WGMMA_N(2, 16, "{%8, %9, %10, %11}, %12", k_and_types, flags)   \
  HONE_WGMMA_N(4, 32, "{%16, %17, %18, %19}, %20", k_and_types, flags) \
  HONE_WGMMA_N(8, 64, "{%32, %33, %34, %35}, %36", k_and_types, flags) \
  HONE_WGMMA_N(16, 128, "{%64, %65, %66, %67}, %68", k_and_types, flags)

/// sums[64, n] += a[64, 16] b', for n of 16, 32, 64 or 128; each warp has 16 rows of a and of the
/// sums. b is columns 16 `step` onward of an [n, 64] slab in shared memory (see swizzle.cuh).
/// T is f16, bf16 or float. A float is read as TF32: a step is then 8 columns, and `a` is laid out
/// as for mma_tf32().
template <class T, int kTiles>
__device__ __forceinline__ void wgmma(float (&sums)[kTiles][4], const Fragment& a, const void* slab,
                                      int step) {
  static_assert(kTiles == 2 || kTiles == 4 || kTiles == 8 || kTiles == 16);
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

}  // namespace hone
