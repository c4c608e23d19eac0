#pragma once

#include "core/host_abi.hpp"

// Marks code that stands for hardware. Its own loads and stores are not checked, and no other
// thread can cut in between them.
#define HONE_HARDWARE __attribute__((no_sanitize("kernel-address", "alignment"))) inline

namespace hone::host {

/// Set by the device before any thread runs.
inline Block* block = nullptr;

alignas(1024) inline unsigned char shared_arena[3 * kMaxSharedBytes];

/// What `extern __shared__` arrays point at.
struct DynamicShared {
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(shared_arena + kMaxSharedBytes);
  }
};

[[noreturn]] HONE_HARDWARE void fault(const char* what) {
  block->fault(what);
  __builtin_unreachable();
}

HONE_HARDWARE int lane() { return block->thread % kWarpSize; }

}  // namespace hone::host
