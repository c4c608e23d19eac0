// The host device's twin of ptx/bulk_load_once.cuh.
#pragma once

#include "common/host/tma.cuh"

namespace hone {

inline void bulk_load_once(void* shared, const void* global, int bytes, Mbarrier& barrier) {
  bulk_load(shared, global, bytes, barrier);
}

}  // namespace hone
