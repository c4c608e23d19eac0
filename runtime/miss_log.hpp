#pragma once

#include <array>
#include <filesystem>
#include <memory>

#include "cache/records.hpp"
#include "runtime/thread_number.hpp"

namespace hone {

/// Counts calls from many threads, which mostly do not share a cache line.
class CallCounter {
 public:
  void add() {
    slots_[thread_number() % slots_.size()].calls.fetch_add(1, std::memory_order_relaxed);
  }

  /// The calls since the last time.
  i64 take() {
    i64 total = 0;
    for (Slot& slot : slots_) total += slot.calls.exchange(0, std::memory_order_relaxed);
    return total;
  }

 private:
  struct alignas(64) Slot {
    std::atomic<i64> calls = 0;
  };

  std::array<Slot, 16> slots_;
};

/// Notes a miss, and returns the counter for its calls. One thread for the whole process adds those
/// to the cache every few seconds, and at exit. Nothing waits for it, and if the cache cannot be
/// written the counts are dropped.
std::shared_ptr<CallCounter> note_miss(const std::filesystem::path& cache, Miss miss);

/// Writes the counts so far before it returns.
void flush_misses();

}  // namespace hone
