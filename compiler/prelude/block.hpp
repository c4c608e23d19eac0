#pragma once

#include "core/host_abi.hpp"

// Marks code that stands for hardware. Its own loads and stores are not checked, and no other
// thread can cut in between them.
#define HONE_HARDWARE __attribute__((no_sanitize("kernel-address", "alignment"))) inline

namespace hone::host {

/// Set by the device before any thread runs.
inline Block* block = nullptr;

alignas(1024) inline unsigned char shared_arena[kSharedArenaBytes];
inline bool shared_is_fixed = false;

HONE_HARDWARE unsigned char* own_dynamic_shared() {
  if (block == nullptr) shared_is_fixed = true;
  return shared_arena + std::size_t{kMaxSharedBytes} * (block == nullptr ? 1 : 1 + block->rank);
}

/// What `extern __shared__` arrays point at.
struct DynamicShared {
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(own_dynamic_shared());
  }
};

[[noreturn]] HONE_HARDWARE void fault(const char* what) {
  block->fault(what);
  __builtin_unreachable();
}

HONE_HARDWARE int lane() { return block->thread % kWarpSize; }

}  // namespace hone::host
