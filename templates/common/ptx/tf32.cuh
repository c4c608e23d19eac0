// A warp's tensor-core product in TF32 (sm_80), which has fp16's precision and fp32's range.
#pragma once

#include "common/types.cuh"

namespace hone {

/// The bits of a float that the product reads.
constexpr u32 kTf32Bits = 0xFFFFE000;

/// sum[16,8] += a[16,8] b[8,8]. Lane 4g + q holds rows g and g + 8 of a's column q, then of its
/// column q + 4; and rows q and q + 4 of b's column g.
__device__ __forceinline__ void mma_tf32(float (&sum)[4], const Fragment& a, float b_low,
                                         float b_high) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]),
        "r"(__float_as_uint(b_low)), "r"(__float_as_uint(b_high)));
}

}  // namespace hone
