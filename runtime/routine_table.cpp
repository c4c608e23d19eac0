#include "runtime/routine_table.hpp"

namespace hone {
namespace {

/// The same routine under a reference count of its own.
std::shared_ptr<const Routine> counted_apart(const std::shared_ptr<const Routine>& routine) {
  return {std::make_shared<std::shared_ptr<const Routine>>(routine), routine.get()};
}

}  // namespace

std::shared_ptr<const Routine> RoutineTable::find(const Problem& problem) {
  Shard& own = shards_[thread_number() % shards_.size()];
  const std::lock_guard own_lock(own.mutex);
  if (const auto found = own.routines.find(problem); found != own.routines.end()) {
    return found->second;
  }
  const std::lock_guard shared_lock(shared_.mutex);
  const auto found = shared_.routines.find(problem);
  if (found == shared_.routines.end()) return nullptr;
  return own.routines[problem] = counted_apart(found->second);
}

std::shared_ptr<const Routine> RoutineTable::insert(const Problem& problem,
                                                    const std::shared_ptr<const Routine>& routine) {
  std::unique_lock lock(shared_.mutex);
  const auto bytes = static_cast<std::size_t>(routine->footprint_bytes());
  if (shared_.routines.size() >= kCapacity || bytes_ + bytes > Prepared::kMostRememberedBytes) {
    lock.unlock();
    clear();
    lock.lock();
  }
  const auto [kept, is_new] = shared_.routines.try_emplace(problem, routine);
  if (is_new) bytes_ += bytes;
  return kept->second;
}

void RoutineTable::clear() {
  const auto empty = [this](Shard& shard) {
    const std::lock_guard lock(shard.mutex);
    shard.routines.clear();
    if (&shard == &shared_) bytes_ = 0;
  };
  empty(shared_);
  for (Shard& shard : shards_) empty(shard);
}

}  // namespace hone
