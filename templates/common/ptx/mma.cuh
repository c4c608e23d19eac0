// A warp's tensor-core product (sm_80), and the moves between shared memory and its fragments.
//
// The moves handle four 8x8 matrices of 16-bit values, one for each word of a Fragment. Lane
// 8m + r passes the address of the 16 bytes that are row r of matrix m in shared memory.
#pragma once

#include "common/ptx/block.cuh"

namespace hone {

__device__ __forceinline__ Fragment load_matrices(const void* row) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
               : "r"(shared_address(row))
               : "memory");
  return f;
}

__device__ __forceinline__ Fragment load_matrices_transposed(const void* row) {
  Fragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
               : "r"(shared_address(row))
               : "memory");
  return f;
}

/// Needs sm_90.
__device__ __forceinline__ void store_matrices(void* row, const Fragment& f) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
      "r"(f.words[0]), "r"(f.words[1]), "r"(f.words[2]), "r"(f.words[3])
      : "memory");
}

__device__ __forceinline__ void store_matrices_transposed(void* row, const Fragment& f) {
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(row)),
               "r"(f.words[0]), "r"(f.words[1]), "r"(f.words[2]), "r"(f.words[3])
               : "memory");
#else
  const u32 lane = threadIdx.x % 32;
#pragma unroll
  for (int matrix = 0; matrix < 4; ++matrix) {
    const u32 start = __shfl_sync(~0U, shared_address(row), 8 * matrix + lane / 4);
    asm volatile(
        "{ .reg .b32 moved;\n"
        "  movmatrix.sync.aligned.m8n8.trans.b16 moved, %1;\n"
        "  st.shared.b32 [%0], moved; }" ::"r"(start + lane % 4 * 4),
        "r"(f.words[matrix])
        : "memory");
  }
#endif
}

/// acc[16,8] += a[16,16] b[16,8]. Lane 4g + q holds rows 2q and 2q + 1 of b's column g in
/// `b_low`, and the two that are 8 rows further down in `b_high`.
template <class Half = f16>
__device__ __forceinline__ void mma(float (&acc)[4], const Fragment& a, u32 b_low, u32 b_high) {
  if constexpr (kSame<Half, f16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b_low),
          "r"(b_high));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b_low),
          "r"(b_high));
  }
}

/// acc[16,8] += a[16,8] b[8,8] in TF32. Lane 4g + q holds rows g and g + 8 of a's column q, then of
/// its column q + 4; and rows q and q + 4 of b's column g.
__device__ __forceinline__ void mma_tf32(float (&acc)[4], const Fragment& a, float b_low,
                                         float b_high) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]),
        "r"(__float_as_uint(b_low)), "r"(__float_as_uint(b_high)));
}

}  // namespace hone
