// A warp's tensor-core product in fp64 (sm_80).
#pragma once

namespace hone {

/// acc[16,8] += a[16,8] b[8,8], with the lanes' elements placed as for mma_tf32().
__device__ __forceinline__ void mma_f64(double (&acc)[4], const double (&a)[4], double b_low,
                                        double b_high) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b_low), "d"(b_high));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(acc[i % 2 * 2]), "+d"(acc[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(i < 2 ? b_low : b_high));
  }
#endif
}

}  // namespace hone
