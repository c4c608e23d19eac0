#include "runtime/miss_table.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr std::size_t kMostMissRows = 20'000;
constexpr std::size_t kMostMissText = 8 << 20;

/// Pages that are never touched take no memory.
template <class T>
T* map_shared(std::size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail(ErrorKind::out_of_memory, "there is no memory to count misses in");
  return static_cast<T*>(memory);
}

}  // namespace

/// A mutex between processes. Neither a holder's death nor its being stopped hangs the others.
class SharedMutex {
 public:
  using Hold = std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)>;

  SharedMutex() {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex_, &attributes);
    pthread_mutexattr_destroy(&attributes);
  }

  /// Null if it did not come free in two seconds.
  Hold hold() {
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 2;
    int status = pthread_mutex_timedlock(&mutex_, &deadline);
    if (status == EOWNERDEAD) status = pthread_mutex_consistent(&mutex_);
    return {status == 0 ? &mutex_ : nullptr, pthread_mutex_unlock};
  }

 private:
  pthread_mutex_t mutex_{};
};

struct MissRow {
  std::string_view text;  ///< Its cache, op, device, shape and manifest, with NULs between.
  i64 stored_calls = 0;
  bool is_stored = false;
  CallSlots calls = {};

  i64 unstored_calls() const {
    i64 total = 0;
    for (const CallSlots::Slot& slot : calls.slots)
      total += slot.calls.load(std::memory_order_relaxed);
    return total - stored_calls;
  }
};

struct MissTable::Shared {
  /// A row counts only once it is whole, so a process may die in here.
  CallSlots* append(std::string_view words) {
    const std::size_t index = row_count;
    if (index == kMostMissRows || words.size() > kMostMissText - text_size) return &uncounted;
    char* const start = text + text_size;
    std::copy(words.begin(), words.end(), start);
    text_size += words.size();
    auto* const row = new (rows + index) MissRow{{start, words.size()}};
    row_count = index + 1;
    return &row->calls;
  }

  /// Starts a new edition with just the rows that are still to be stored.
  void make_room() {
    const SharedMutex::Hold hold = entering.hold();
    if (!hold || (row_count < kMostMissRows / 2 && text_size < kMostMissText / 2)) return;
    ++edition;
    std::map<std::string, i64> kept;
    for (std::size_t index = 0; index < row_count; ++index) {
      const i64 calls = rows[index].unstored_calls();
      if (calls > 0 || !rows[index].is_stored) kept[std::string(rows[index].text)] += calls;
    }
    row_count = 0;
    text_size = 0;
    for (const auto& [words, calls] : kept) {
      // So many are left only if a cache keeps failing, and that must not crowd out the others.
      if (row_count > kMostMissRows / 4 || text_size > kMostMissText / 4) break;
      append(words)->add(0, calls);
    }
  }

  CallSlots uncounted;
  alignas(64) std::atomic<unsigned> edition = 0;  // Every call reads it, so it has its own line.
  alignas(64) SharedMutex entering;
  SharedMutex draining;
  MissRow* rows = map_shared<MissRow>(kMostMissRows);
  char* text = map_shared<char>(kMostMissText);
  std::atomic<std::size_t> row_count = 0;
  std::size_t text_size = 0;
  std::array<std::atomic<std::size_t>, 256> warned_of = {};  ///< Hashes of paths.
};

MissTable::MissTable() : shared_(new (map_shared<Shared>(1)) Shared) {}

MissTable::Place MissTable::enter(const std::filesystem::path& cache, const Miss& miss) {
  const std::string words = cache.string() + '\0' + miss.key.op + '\0' + miss.key.device + '\0' +
                            miss.key.shape + '\0' + miss.manifest;
  const SharedMutex::Hold hold = shared_->entering.hold();
  return {hold ? shared_->append(words) : &shared_->uncounted, shared_->edition};
}

void MissTable::drain(const Store& store) {
  if (shared_->row_count == 0) return;
  const SharedMutex::Hold hold = shared_->draining.hold();
  if (!hold) return;
  struct Batch {
    std::vector<MissRow*> rows;
    std::vector<Miss> misses;
  };
  std::map<std::string_view, Batch> by_cache;
  for (std::size_t index = 0, count = shared_->row_count; index < count; ++index) {
    MissRow& row = shared_->rows[index];
    const i64 calls = row.unstored_calls();
    if (calls == 0 && row.is_stored) continue;
    const std::vector<std::string_view> words = split(row.text, '\0');
    Batch& batch = by_cache[words[0]];
    batch.rows.push_back(&row);
    batch.misses.push_back({{std::string(words[1]), std::string(words[2]), std::string(words[3])},
                            std::string(words[4]),
                            calls});
  }
  for (const auto& [cache, batch] : by_cache) {
    if (!store(cache, batch.misses)) continue;
    for (std::size_t at = 0; at < batch.rows.size(); ++at) {
      batch.rows[at]->stored_calls += batch.misses[at].calls;
      batch.rows[at]->is_stored = true;
    }
  }
  shared_->make_room();
}

const std::atomic<unsigned>& MissTable::edition() const { return shared_->edition; }

bool MissTable::is_first_warning(const std::filesystem::path& cache) {
  const std::size_t hash = hash_value(cache) | 1U;
  for (std::atomic<std::size_t>& slot : shared_->warned_of) {
    std::size_t held = 0;
    if (slot.compare_exchange_strong(held, hash)) return true;
    if (held == hash) return false;
  }
  return false;
}

}  // namespace hone
