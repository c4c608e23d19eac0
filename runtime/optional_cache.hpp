#pragma once

#include <atomic>
#include <cstdio>

#include "cache/cache.hpp"
#include "hone/error.hpp"

namespace hone {

/// The cache as dispatch uses it: if it is locked, read-only, full or damaged, the program is told
/// once and goes on without it.
class OptionalCache {
 public:
  explicit OptionalCache(Cache& cache) : cache_(cache) {}

  /// Returns use(cache), or an empty value if the cache fails.
  template <class Use>
  auto attempt(Use use) {
    using Answer = decltype(use(cache_));
    try {
      return use(cache_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::cache) throw;
      if (!warned_.exchange(true)) {
        std::fprintf(stderr, "hone: warning: %s. Going on without it.\n", error.what());
      }
      return Answer();
    }
  }

 private:
  Cache& cache_;
  std::atomic<bool> warned_ = false;
};

}  // namespace hone
