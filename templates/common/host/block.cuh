// The host device's twin of ptx/block.cuh.
#pragma once

#include "common/types.cuh"

namespace hone {

inline u8* dynamic_shared() { return host::DynamicShared{}; }

/// A GPU would hang in the shuffle if only some lanes came here.
template <class Shared>
Shared& dynamic_shared_as() {
  __shfl_sync(~0U, 0, 0);
  return *reinterpret_cast<Shared*>(dynamic_shared());
}

HONE_HARDWARE u32 shared_address(const void* pointer) {
  const auto offset = static_cast<u64>(static_cast<const u8*>(pointer) - dynamic_shared());
  if (offset >= host::kMaxSharedBytes) host::fault("an operand is not in dynamic shared memory");
  return static_cast<u32>(offset);
}

inline void store_shared_if(bool condition, float* destination, float value) {
  if (condition) *destination = value;
}

HONE_HARDWARE void named_barrier_sync(int id, int threads) {
  host::block->barrier(id, threads, false);
}

// Registers are not counted here.
template <int kCount>
void shrink_registers() {
  static_assert(kCount % 8 == 0 && kCount >= 24 && kCount <= 256);
  __syncwarp();
}

template <int kCount>
void grow_registers() {
  shrink_registers<kCount>();
}

// Launches never overlap here.
inline void wait_for_previous_kernel() {}
inline void let_next_kernel_start() {}

}  // namespace hone
