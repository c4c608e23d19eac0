// The host device's twin of ptx/load_once.cuh.
#pragma once

#include "common/host/tma.cuh"

namespace hone {

HONE_HARDWARE void tensor_load_once(void* shared, const TensorMap& map, int x, int y, int z,
                                    Mbarrier& barrier) {
  tensor_load(shared, map, x, y, z, barrier);
}

}  // namespace hone
