// The asynchronous tensor-core product of a warpgroup (sm_90a).
//
// The order of use is wgmma_fence, any number of wgmma, wgmma_commit, and at last wgmma_wait.
// Until then the operands must not change and the accumulator must not be read.
#pragma once

#include "common/ptx/block.cuh"

namespace hone {

/// Keeps the compiler from moving any use of the accumulator across this point.
template <int kOctets>
__device__ __forceinline__ void pin_registers(float (&acc)[kOctets][4]) {
#pragma unroll
  for (int i = 0; i < kOctets; ++i)
    asm volatile("" : "+f"(acc[i][0]), "+f"(acc[i][1]), "+f"(acc[i][2]), "+f"(acc[i][3])::"memory");
}

__device__ __forceinline__ void wgmma_fence() {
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
#define HONE_ACC_8(i) "+f"(acc[i][0]), "+f"(acc[i][1]), "+f"(acc[i][2]), "+f"(acc[i][3])
#define HONE_ACC_16(i) HONE_ACC_8(i), HONE_ACC_8(i + 1)
#define HONE_ACC_32(i) HONE_ACC_16(i), HONE_ACC_16(i + 2)
#define HONE_ACC_64(i) HONE_ACC_32(i), HONE_ACC_32(i + 4)
#define HONE_ACC_128(i) HONE_ACC_64(i), HONE_ACC_64(i + 8)
#define HONE_ACC_192(i) HONE_ACC_128(i), HONE_ACC_64(i + 16)
#define HONE_ACC_256(i) HONE_ACC_128(i), HONE_ACC_128(i + 16)
#define HONE_TEN(t) \
  ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define HONE_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define HONE_NAMES_32 HONE_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define HONE_NAMES_64 HONE_NAMES_32 ",%16,%17,%18,%19" HONE_TEN(2) ",%30,%31"
#define HONE_NAMES_128 \
  HONE_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39" HONE_TEN(4) HONE_TEN(5) ",%60,%61,%62,%63"
#define HONE_NAMES_192 \
  HONE_NAMES_128 ",%64,%65,%66,%67,%68,%69" HONE_TEN(7) HONE_TEN(8) ",%90,%91,%92,%93,%94,%95"
#define HONE_NAMES_256                           \
  HONE_NAMES_192 ",%96,%97,%98,%99" HONE_TEN(10) \
      HONE_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"

// After A and B come the scales of the accumulator, A and B, then which operands are MN-major.
#define HONE_A_IN_REGISTERS(a0, a1, a2, a3, b, adds, major) \
  "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}, %" #b ", %" #adds ", 1, 1, %" #major
#define HONE_TF32_IN_REGISTERS(a0, a1, a2, a3, b, adds, major) \
  "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}, %" #b ", %" #adds ", 1, 1"
#define HONE_A_IN_SHARED(a, b, a_major, b_major, ...) \
  "%" #a ", %" #b ", 1, 1, 1, %" #a_major ", %" #b_major

#define HONE_WGMMA_N(n, types, operands, ...)                                                    \
  if constexpr (8 * kOctets == (n)) {                                                            \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" HONE_NAMES_##n "}, " operands \
                                                                                  ";"            \
                 : HONE_ACC_##n(0)                                                               \
                 : __VA_ARGS__);                                                                 \
  } else
#define HONE_WGMMA(types, form, ...)                                             \
  HONE_WGMMA_N(16, types, form(8, 9, 10, 11, 12, 13, 14), __VA_ARGS__)           \
  HONE_WGMMA_N(32, types, form(16, 17, 18, 19, 20, 21, 22), __VA_ARGS__)         \
  HONE_WGMMA_N(64, types, form(32, 33, 34, 35, 36, 37, 38), __VA_ARGS__)         \
  HONE_WGMMA_N(128, types, form(64, 65, 66, 67, 68, 69, 70), __VA_ARGS__)        \
  HONE_WGMMA_N(192, types, form(96, 97, 98, 99, 100, 101, 102), __VA_ARGS__)     \
  HONE_WGMMA_N(256, types, form(128, 129, 130, 131, 132, 133, 134), __VA_ARGS__) \
  static_assert(kOctets < 0, "N must be 16, 32, 64, 128, 192 or 256")

/// acc[64, N] += a[64, 16] b[16, N]. Each warp has 16 rows of a and of the accumulator. T is f16,
/// bf16 or float. A float is read as TF32: K is then 8, and `a` is laid out as for mma_tf32().
/// Without kAdds the product takes the place of what the accumulator held.
template <bool kAdds = true, class T, int kOctets, Major kB>
__device__ __forceinline__ void wgmma(float (&acc)[kOctets][4], const Fragment& a,
                                      MatrixDescriptor<T, kB> b) {
#define HONE_INPUTS                                                                \
  "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b.bits), \
      "n"(kAdds ? 1 : 0)
  if constexpr (kSame<T, f16>) {
    HONE_WGMMA("k16.f32.f16.f16", HONE_A_IN_REGISTERS, HONE_INPUTS, "n"(static_cast<int>(kB)));
  } else if constexpr (kSame<T, bf16>) {
    HONE_WGMMA("k16.f32.bf16.bf16", HONE_A_IN_REGISTERS, HONE_INPUTS, "n"(static_cast<int>(kB)));
  } else {
    HONE_WGMMA("k8.f32.tf32.tf32", HONE_TF32_IN_REGISTERS, HONE_INPUTS);
  }
#undef HONE_INPUTS
}

/// The same with a in shared memory, for f16 or bf16.
template <class T, int kOctets, Major kA, Major kB>
__device__ __forceinline__ void wgmma(float (&acc)[kOctets][4], MatrixDescriptor<T, kA> a,
                                      MatrixDescriptor<T, kB> b) {
  static_assert(sizeof(T) == 2);
#define HONE_INPUTS "l"(a.bits), "l"(b.bits), "n"(static_cast<int>(kA)), "n"(static_cast<int>(kB))
  if constexpr (kSame<T, f16>) {
    HONE_WGMMA("k16.f32.f16.f16", HONE_A_IN_SHARED, HONE_INPUTS);
  } else {
    HONE_WGMMA("k16.f32.bf16.bf16", HONE_A_IN_SHARED, HONE_INPUTS);
  }
#undef HONE_INPUTS
}

}  // namespace hone
