#pragma once

#include <atomic>

namespace hone {

/// From 0, in the order in which threads first ask.
inline std::size_t thread_number() {
  static std::atomic<std::size_t> threads_seen = 0;
  thread_local const std::size_t kNumber = threads_seen++;
  return kNumber;
}

}  // namespace hone
