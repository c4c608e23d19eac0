// The tensor memory accelerator (TMA, sm_90). One thread starts each copy.
#pragma once

#include "common/ptx/mbarrier.cuh"

// Where a copy into the block's own shared memory goes. From sm_120 on, one to a cluster's is a
// call into the driver. The NVRTCs that know no sm_120 may not know the other form.
#if __CUDA_ARCH__ >= 1200
#define HONE_OWN_SHARED "shared::cta"
#else
#define HONE_OWN_SHARED "shared::cluster"
#endif

namespace hone {

/// True in one lane of a converged warp. The compiler knows that it is just one, and so starts a
/// copy without a loop over the lanes.
__device__ __forceinline__ bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

template <Eviction kEviction>
__device__ __forceinline__ u64 cache_policy() {
  u64 policy;
  if constexpr (kEviction == Eviction::first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else if constexpr (kEviction == Eviction::last) {
    asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

/// Fetches tensor maps that are kernel arguments, so that their first copies need not wait for
/// that.
template <class... Maps>
__device__ __forceinline__ void prefetch_maps(const Maps&... maps) {
  const auto fetch = [](const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
  };
  if (threadIdx.x == 0) (fetch(maps), ...);
}

/// Copies a multiple of 16 bytes and counts them at the barrier.
__device__ __forceinline__ void bulk_load(void* shared, const void* global, int bytes,
                                          Mbarrier& barrier) {
  asm volatile("cp.async.bulk." HONE_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(shared_address(shared)),
               "l"(global), "r"(bytes), "r"(shared_address(&barrier))
               : "memory");
}

/// Copies the box at (x, y) or (x, y, z), with zeros for what lies outside the tensor, and counts
/// the whole box's bytes at the barrier. x is the innermost coordinate.
__device__ __forceinline__ void tensor_load(void* shared, const TensorMap& map, int x, int y,
                                            Mbarrier& barrier) {
  asm volatile("cp.async.bulk.tensor.2d." HONE_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
               "l"(&map), "r"(x), "r"(y), "r"(shared_address(&barrier))
               : "memory");
}

template <Eviction kEviction = Eviction::normal>
__device__ __forceinline__ void tensor_load(void* shared, const TensorMap& map, int x, int y, int z,
                                            Mbarrier& barrier) {
  if constexpr (kEviction == Eviction::normal) {
    asm volatile("cp.async.bulk.tensor.3d." HONE_OWN_SHARED
                 ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(shared)),
                 "l"(&map), "r"(x), "r"(y), "r"(z), "r"(shared_address(&barrier))
                 : "memory");
  } else {
    const u64 policy = cache_policy<kEviction>();
    asm volatile("cp.async.bulk.tensor.3d." HONE_OWN_SHARED
                 ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(shared)),
                 "l"(&map), "r"(x), "r"(y), "r"(z), "r"(shared_address(&barrier)), "l"(policy)
                 : "memory");
  }
}

/// As tensor_load(), into each block of the cluster whose rank has its bit set in `blocks`. Each
/// gets the box at the same address, and counts it at its own copy of the barrier.
__device__ __forceinline__ void tensor_multicast(void* shared, const TensorMap& map, int x, int y,
                                                 Mbarrier& barrier, u16 blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(shared)),
      "l"(&map), "r"(x), "r"(y), "r"(shared_address(&barrier)), "h"(blocks)
      : "memory");
}

template <Eviction kEviction = Eviction::normal>
__device__ __forceinline__ void tensor_multicast(void* shared, const TensorMap& map, int x, int y,
                                                 int z, Mbarrier& barrier, u16 blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(
          shared_address(shared)),
      "l"(&map), "r"(x), "r"(y), "r"(z), "r"(shared_address(&barrier)), "h"(blocks),
      "l"(cache_policy<kEviction>())
      : "memory");
}

/// Copies to the box at (x, y) or (x, y, z), leaving out what lies outside the tensor.
__device__ __forceinline__ void tensor_store(const TensorMap& map, int x, int y,
                                             const void* shared) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(x), "r"(y), "r"(shared_address(shared))
      : "memory");
}

template <Eviction kEviction = Eviction::normal>
__device__ __forceinline__ void tensor_store(const TensorMap& map, int x, int y, int z,
                                             const void* shared) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
      " [%0, {%1, %2, %3}], [%4], %5;\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(x), "r"(y), "r"(z), "r"(shared_address(shared)), "l"(cache_policy<kEviction>())
      : "memory");
}

/// Waits until all but this thread's latest `kPending` stores have read their shared memory.
template <int kPending>
__device__ __forceinline__ void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

/// Orders this thread's use of shared memory before that of TMA and of wgmma. A
/// barrier must follow if another thread starts those.
__device__ __forceinline__ void fence_shared_for_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

}  // namespace hone
