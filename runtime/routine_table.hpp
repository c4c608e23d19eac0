#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "runtime/routine.hpp"

namespace hone {

/// The routines of recent problems. Each thread looks in a shard of its own first, so warm calls
/// share neither a lock nor a reference count. It forgets rather than grow without bound.
class RoutineTable {
 public:
  static constexpr std::size_t kCapacity = 4096;

  /// Null if it is not there.
  std::shared_ptr<const Routine> find(const Problem& problem);
  /// Returns the one that is kept, which is another thread's if that came first.
  std::shared_ptr<const Routine> insert(const Problem& problem,
                                        const std::shared_ptr<const Routine>& routine);
  void clear();

 private:
  struct Hash {
    std::size_t operator()(const Problem& problem) const { return problem.hash(); }
  };
  struct alignas(64) Shard {
    std::mutex mutex;
    std::unordered_map<Problem, std::shared_ptr<const Routine>, Hash> routines;
  };

  Shard shared_;
  std::size_t bytes_ = 0;  ///< Of the routines in `shared_`, and under its lock.
  std::array<Shard, 64> shards_;
};

}  // namespace hone
