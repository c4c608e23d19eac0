// The blocks of a cluster (sm_90), which run together and can write each other's shared memory.
#pragma once

#include "common/ptx/mbarrier.cuh"

namespace hone {

__device__ __forceinline__ int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Like __syncthreads(), for the whole cluster. It also makes barriers that were initialised before
/// it usable by the other blocks.
__device__ __forceinline__ void sync_cluster() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n"
      "barrier.cluster.arrive;\n"
      "barrier.cluster.wait;" ::
          : "memory");
}

/// Where a variable of this block's shared memory lies in another block's.
__device__ __forceinline__ u32 address_in_block(int rank, const void* own) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}

/// Arrives at block `rank`'s copy of `barrier`. That block must not have exited.
__device__ __forceinline__ void arrive_in_block(int rank, Mbarrier& barrier) {
  asm volatile(
      "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(rank, &barrier))
      : "memory");
}

/// Stores a value in block `rank`'s copy of `slot`, and counts its bytes at that block's `barrier`.
__device__ __forceinline__ void send_to_block(int rank, float2& slot, float2 value,
                                              Mbarrier& barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::
          "r"(address_in_block(rank, &slot)),
      "f"(value.x), "f"(value.y), "r"(address_in_block(rank, &barrier))
      : "memory");
}

__device__ __forceinline__ void send_to_block(int rank, float4& slot, float4 value,
                                              Mbarrier& barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
      " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(address_in_block(rank, &slot)),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(address_in_block(rank, &barrier))
      : "memory");
}

}  // namespace hone
