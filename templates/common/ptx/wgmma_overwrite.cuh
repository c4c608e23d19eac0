// A wgmma on two shared tiles that starts an accumulator, which then needs no zeros (sm_90a).
#pragma once

#include "common/ptx/wgmma.cuh"

namespace hone {

#define HONE_OVERWRITES(a, b, a_major, b_major, ...) \
  "%" #a ", %" #b ", 0, 1, 1, %" #a_major ", %" #b_major

/// acc[64, N] = a[64, 16] b[16, N], for f16 or bf16.
template <class T, int kOctets, Major kA, Major kB>
__device__ __forceinline__ void wgmma_overwrite(float (&acc)[kOctets][4], MatrixDescriptor<T, kA> a,
                                                MatrixDescriptor<T, kB> b) {
  static_assert(sizeof(T) == 2);
#define HONE_INPUTS "l"(a.bits), "l"(b.bits), "n"(static_cast<int>(kA)), "n"(static_cast<int>(kB))
  if constexpr (kSame<T, f16>) {
    HONE_WGMMA("k16.f32.f16.f16", HONE_OVERWRITES, HONE_INPUTS);
  } else {
    HONE_WGMMA("k16.f32.bf16.bf16", HONE_OVERWRITES, HONE_INPUTS);
  }
#undef HONE_INPUTS
}

/// Keeps the compiler from making a left operand any later than this.
__device__ __forceinline__ void pin_registers(Fragment& a) {
  asm volatile(""
               : "+r"(a.words[0]), "+r"(a.words[1]), "+r"(a.words[2]), "+r"(a.words[3])::"memory");
}

}  // namespace hone
