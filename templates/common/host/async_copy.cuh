// The host device's twin of ptx/async_copy.cuh.
#pragma once

#include "common/host/mbarrier.cuh"

namespace hone::host {

inline constexpr char kThreadCopies[] = "cp.async";

struct Copy {
  void* to;
  const void* from;
  int bytes;

  /// The destination is undefined from now until run().
  HONE_HARDWARE void start() const {
    check_alignment(to, bytes < 16 ? bytes : 16);
    check_alignment(from, bytes < 16 ? bytes : 16);
    check_bounds(from, bytes, false);
    __wrap_memset(to, kPoison, bytes);
  }

  HONE_HARDWARE void run() const { __real_memmove(to, from, bytes); }
};

struct ArrivalAfterCopies {
  Queue copies;
  int group;
  Mbarrier* barrier;

  HONE_HARDWARE void run() const {
    block->complete(copies, group);
    barrier->count(1, 0);
  }
};

}  // namespace hone::host

namespace hone {

HONE_HARDWARE void copy_async(void* shared, const void* global) {
  const host::Copy copy{shared, global, 16};
  copy.start();
  host::defer(host::thread_queue(host::kThreadCopies), copy);
}

template <class T>
HONE_HARDWARE void copy_async_or_zero(T* shared, const T* global, bool reads) {
  static constexpr T kZero{};
  const host::Copy copy{shared, reads ? global : &kZero, sizeof kZero};
  copy.start();
  host::defer(host::thread_queue(host::kThreadCopies), copy);
}

HONE_HARDWARE void commit_copies() { host::block->commit(host::thread_queue(host::kThreadCopies)); }

template <int kPending>
HONE_HARDWARE void wait_for_copies() {
  const host::Queue copies = host::thread_queue(host::kThreadCopies);
  host::block->complete(copies, host::block->last_commit(copies) - kPending);
}

HONE_HARDWARE void arrive_after_copies(Mbarrier& barrier) {
  const host::Queue copies = host::thread_queue(host::kThreadCopies);
  host::block->commit(copies);
  barrier.defer(host::ArrivalAfterCopies{copies, host::block->last_commit(copies), &barrier});
}

}  // namespace hone
