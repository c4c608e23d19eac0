// A load of ptx/tma.cuh with a hint for L2 (sm_90).
#pragma once

#include "common/ptx/tma.cuh"

namespace hone {

/// As tensor_load(), but L2 evicts the box first, and so keeps what will be read again.
__device__ __forceinline__ void tensor_load_once(void* shared, const TensorMap& map, int x, int y,
                                                 int z, Mbarrier& barrier) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.bulk.tensor.3d." HONE_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(shared)),
               "l"(&map), "r"(x), "r"(y), "r"(z), "r"(shared_address(&barrier)), "l"(policy)
               : "memory");
}

}  // namespace hone
