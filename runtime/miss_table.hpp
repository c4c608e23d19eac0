#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <functional>

#include "cache/records.hpp"

namespace hone {

/// The calls of one miss, from many threads and processes, which mostly do not share a cache line.
struct CallSlots {
  struct alignas(64) Slot {
    std::atomic<i64> calls = 0;
  };

  void add(std::size_t caller, i64 calls) {
    slots[caller % slots.size()].calls.fetch_add(calls, std::memory_order_relaxed);
  }

  std::array<Slot, 16> slots;
};

/// Misses on their way to their caches. It is in memory that `fork` shares and does not copy, so
/// what a process counted stays for its relatives to write, however that process ends.
class MissTable {
 public:
  /// Returns whether the cache took them.
  using Store = std::function<bool(const std::filesystem::path& cache, const std::vector<Miss>&)>;

  /// Where a miss's calls are counted, for as long as the table's edition stays the same.
  struct Place {
    CallSlots* calls;
    unsigned edition;
  };

  /// The memory is never given back.
  MissTable();

  Place enter(const std::filesystem::path& cache, const Miss& miss);

  /// Offers all that no cache has taken yet, and makes room if the table is filling up. One process
  /// does this at a time; if another takes long over it, this gives up.
  void drain(const Store& store);

  /// Changes whenever room is made.
  const std::atomic<unsigned>& edition() const;

  /// True only the first time that any of the processes asks about this cache.
  bool is_first_warning(const std::filesystem::path& cache);

 private:
  struct Shared;

  Shared* shared_;
};

}  // namespace hone
