// TMA and wgmma reach shared memory by a path of their own, which can overtake a
// thread's loads and stores even across a barrier. This notices when the fence between is missing.
#pragma once

#include "compiler/prelude/block.hpp"

namespace hone::host {

constexpr std::size_t kTrackedBytes = 16;
constexpr std::size_t kClusterSharedBytes = std::size_t{kMaxClusterBlocks} * kMaxSharedBytes;

/// The latest ordinary access to a piece of dynamic shared memory.
struct Touch {
  std::uint64_t block_serial;
  unsigned fences_then;
  short thread;
  bool wrote;
};

inline Touch touches[kClusterSharedBytes / kTrackedBytes];
inline unsigned fences_done[kMaxClusterThreads];

HONE_HARDWARE std::size_t shared_offset(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) -
         reinterpret_cast<std::uintptr_t>(shared_arena + kMaxSharedBytes);
}

HONE_HARDWARE void note_touch(const void* pointer, bool write) {
  if (const std::size_t offset = shared_offset(pointer); offset < kClusterSharedBytes) {
    touches[offset / kTrackedBytes] = {block->serial, fences_done[block->thread],
                                       static_cast<short>(block->thread), write};
  }
}

HONE_HARDWARE void note_fence() { ++fences_done[block->thread]; }

/// For an asynchronous instruction that is about to read or write this shared memory.
HONE_HARDWARE void check_fenced(const void* pointer, std::size_t bytes, bool write) {
  const std::size_t start = shared_offset(pointer);
  for (std::size_t at = start; at < start + bytes && at < kClusterSharedBytes;
       at += kTrackedBytes) {
    const Touch& touch = touches[at / kTrackedBytes];
    if (touch.block_serial == block->serial && (touch.wrote || write) &&
        touch.fences_then == fences_done[touch.thread]) {
      fault(
          "an asynchronous instruction uses shared memory that a thread has used since its last "
          "proxy fence");
    }
  }
}

}  // namespace hone::host
