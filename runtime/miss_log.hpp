#pragma once

#include <filesystem>
#include <memory>

#include "hone/error.hpp"
#include "runtime/miss_table.hpp"
#include "runtime/thread_number.hpp"

namespace hone {

/// Counts the calls of one miss, in this process and in those forked from it.
class CallCounter {
 public:
  CallCounter(std::filesystem::path cache, Miss miss);

  void add() {
    const unsigned process = this_process.load(std::memory_order_relaxed);
    if (called_in_.load(std::memory_order_relaxed) != process ||
        edition_.load(std::memory_order_acquire) != table_edition_.load(std::memory_order_relaxed))
      return add_first();
    calls_.load(std::memory_order_relaxed)->add(process + thread_number(), 1);
  }

 private:
  friend class MissLog;

  /// The first in this process, or since the table made room.
  void add_first();
  void take_place();

  static inline std::atomic<unsigned> this_process = 0;

  std::filesystem::path cache_;
  Miss miss_;
  const std::atomic<unsigned>& table_edition_;
  std::atomic<CallSlots*> calls_ = nullptr;
  std::atomic<unsigned> edition_ = 0;
  std::atomic<unsigned> called_in_ = 0;  ///< A process, or 0 before any call.
};

/// Notes a miss, and returns the counter for its calls. One thread for the whole process adds those
/// to the cache every few seconds, and at exit. A worker process may have no such exit, so it also
/// writes a new miss at its first call. What a cache does not take is offered again.
std::shared_ptr<CallCounter> note_miss(const std::filesystem::path& cache, Miss miss);

/// Writes the counts so far before it returns.
void flush_misses();

/// Says that dispatch cannot use a cache, unless this process or a relative has said so already.
void warn_of_cache(const std::filesystem::path& cache, const Error& error);

}  // namespace hone
