#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "hone/op/integers.hpp"

namespace hone {

/// Owns objects up to a total size, and lets go of the least recently used. Their users hold weak
/// pointers. Thread-safe.
class LruStore {
 public:
  explicit LruStore(i64 most_bytes) : most_bytes_(most_bytes) {}

  /// The newest is kept even if it alone is too large.
  void keep(std::shared_ptr<void> object, i64 bytes);
  /// These two do nothing with an object that it does not have.
  void touch(const void* object);
  void drop(const void* object);

 private:
  struct Entry {
    std::shared_ptr<void> object;
    i64 bytes;
  };
  using Entries = std::list<Entry>;

  void erase(Entries::iterator entry);

  i64 most_bytes_;
  i64 bytes_ = 0;
  std::mutex mutex_;
  Entries recent_first_;
  std::unordered_map<const void*, Entries::iterator> places_;
};

}  // namespace hone
