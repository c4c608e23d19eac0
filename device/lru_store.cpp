#include "device/lru_store.hpp"

namespace hone {

void LruStore::keep(std::shared_ptr<void> object, i64 bytes) {
  const std::lock_guard lock(mutex_);
  while (!recent_first_.empty() && bytes_ + bytes > most_bytes_)
    erase(std::prev(recent_first_.end()));
  recent_first_.push_front({std::move(object), bytes});
  places_[recent_first_.front().object.get()] = recent_first_.begin();
  bytes_ += bytes;
}

void LruStore::touch(const void* object) {
  const std::lock_guard lock(mutex_);
  if (const auto found = places_.find(object); found != places_.end())
    recent_first_.splice(recent_first_.begin(), recent_first_, found->second);
}

void LruStore::drop(const void* object) {
  const std::lock_guard lock(mutex_);
  if (const auto found = places_.find(object); found != places_.end()) erase(found->second);
}

void LruStore::erase(Entries::iterator entry) {
  bytes_ -= entry->bytes;
  places_.erase(entry->object.get());
  recent_first_.erase(entry);
}

}  // namespace hone
