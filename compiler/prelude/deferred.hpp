// For twins of asynchronous instructions: work that is put off until something waits for it.
#pragma once

#include "compiler/prelude/memory_checks.hpp"

namespace hone::host {

template <class Work>
HONE_HARDWARE void run_deferred(void* work) {
  static_cast<const Work*>(work)->run();
}

/// Adds a copy of `work` to the queue's open group. Completing the group calls its run().
template <class Work>
HONE_HARDWARE void defer(Queue queue, const Work& work) {
  __real_memmove(block->defer(queue, run_deferred<Work>, sizeof work), &work, sizeof work);
}

/// The calling thread's own queue of a kind. The arena just lends a distinct address for each.
HONE_HARDWARE Queue thread_queue(const char* kind) { return {shared_arena + block->thread, kind}; }
HONE_HARDWARE Queue warp_queue(const char* kind) {
  return {shared_arena + block->thread / kWarpSize, kind};
}

}  // namespace hone::host
