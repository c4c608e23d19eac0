// A barrier in shared memory that counts arrivals and, from sm_90, bytes of copies.
#pragma once

#include "common/ptx/block.cuh"

namespace hone {

struct Mbarrier {
  u64 state;

  /// One thread calls this, then fence_shared_for_async() if TMA will count here. The
  /// block synchronises before anyone uses the barrier.
  __device__ __forceinline__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  __device__ __forceinline__ void arrive() {
    asm volatile(
        "{ .reg .b64 token; mbarrier.arrive.shared.b64 token, [%0]; }" ::"r"(shared_address(this))
        : "memory");
  }

  /// Arrives, and makes this phase wait for `bytes` more bytes from TMA. Needs sm_90.
  __device__ __forceinline__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  /// Waits for the end of a phase, counted from 0; only its parity matters. A wait that can never
  /// end traps after some seconds, so that a bug cannot hang the GPU.
  __device__ __forceinline__ void wait(int phase) {
    asm volatile(
        "{ .reg .pred p; .reg .u32 tries;\n"
        "  mov.u32 tries, 0;\n"
        "retry:\n"
#if __CUDA_ARCH__ >= 900
        "  mbarrier.try_wait.parity.shared.b64 p, [%0], %1;\n"
#else
        "  mbarrier.test_wait.parity.shared.b64 p, [%0], %1;\n"
#endif
        "  @p bra done;\n"
        "  add.u32 tries, tries, 1;\n"
        "  setp.lt.u32 p, tries, 1 << 26;\n"
        "  @p bra retry;\n"
        "  trap;\n"
        "done: }" ::"r"(shared_address(this)),
        "r"(phase & 1)
        : "memory");
  }
};

}  // namespace hone
