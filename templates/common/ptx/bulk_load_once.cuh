// A bulk copy (sm_90) of bytes that nobody will read again.
#pragma once

#include "common/ptx/tma.cuh"

namespace hone {

/// As bulk_load(), and L2 gives these bytes up first.
__device__ __forceinline__ void bulk_load_once(void* shared, const void* global, int bytes,
                                               Mbarrier& barrier) {
  asm volatile("cp.async.bulk." HONE_OWN_SHARED
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared)),
               "l"(global), "r"(bytes), "r"(shared_address(&barrier)),
               "l"(cache_policy<Eviction::first>())
               : "memory");
}

}  // namespace hone
