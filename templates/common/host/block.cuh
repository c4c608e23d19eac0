// The host device's twin of ptx/block.cuh.
#pragma once

#include "common/types.cuh"

namespace hone {

inline u8* dynamic_shared() { return host::DynamicShared{}; }

inline void store_shared_if(bool condition, float* destination, float value) {
  if (condition) *destination = value;
}

HONE_HARDWARE void named_barrier_sync(int id, int threads) {
  host::block->barrier(id, threads, false);
}

// Launches never overlap here.
inline void wait_for_previous_kernel() {}
inline void let_next_kernel_start() {}

}  // namespace hone
