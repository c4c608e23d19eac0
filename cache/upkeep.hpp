// Checking a cache, and making it smaller.
#pragma once

#include "cache/cache.hpp"

namespace hone {

struct Census {
  i64 results = 0;
  i64 trials = 0;
  i64 misses = 0;
  i64 binaries = 0;
  i64 bytes = 0;  ///< Of the pages in use.
  i64 ranges = 0;
};

Census take_census(Cache& cache);

/// What is wrong with it, a line for each thing. It changes nothing.
std::vector<std::string> verify_cache(Cache& cache);

struct Pruning {
  std::optional<Seconds> older_than;
  std::vector<ResultKey> results;  ///< To remove, whatever their age.
  std::vector<ResultKey> ranges;   ///< Likewise.
  /// The oldest binaries go first, then the oldest trials. It never removes a result or a range.
  std::optional<i64> most_bytes;
  bool is_dry_run = false;
};

/// Also removes the trials that belong to no result and that no tuning can resume. Returns what is
/// left, or would be.
Census prune_cache(Cache& cache, const Pruning& pruning);

}  // namespace hone
