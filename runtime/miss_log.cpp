#include "runtime/miss_log.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <thread>

#include "cache/cache.hpp"
#include "hone/error.hpp"

namespace hone {
namespace {

constexpr std::chrono::seconds kWriteInterval{3};
constexpr std::chrono::milliseconds kWritePatience{500};
constexpr std::size_t kMostEntries = 20'000;

class MissLog {
 public:
  /// Never destroyed, since dispatchers may outlive static destructors.
  static MissLog*& current() {
    static MissLog* log = [] {
      // A fork waits for a write to end, so that the child inherits no lock and no open connection.
      // The child starts afresh: it has no writer, and the counts so far are its parent's.
      pthread_atfork([] { current()->writing_.lock(); }, [] { current()->writing_.unlock(); },
                     [] { current() = new MissLog; });
      std::atexit([] { current()->stop(); });
      return new MissLog;
    }();
    return log;
  }

  std::shared_ptr<CallCounter> add(const std::filesystem::path& cache, Miss miss) {
    auto counter = std::make_shared<CallCounter>();
    const std::lock_guard lock(mutex_);
    if (is_stopping_ || entries_.size() >= kMostEntries) return counter;
    entries_.push_back({cache, std::move(miss), counter});
    if (!writer_.joinable()) start();
    return counter;
  }

  void write() {
    const std::lock_guard writing(writing_);
    for (const auto& [path, misses] : take_counts()) {
      try {
        Cache(path, kWritePatience).add_misses(misses);
      } catch (const Error&) {
        continue;  // Dispatch has warned of this cache, or will when it needs it.
      }
    }
  }

 private:
  struct Entry {
    std::filesystem::path cache;
    Miss miss;
    std::shared_ptr<CallCounter> counter;
    bool is_new = true;
  };

  // The program's signal handlers must not find themselves on a thread that it does not know.
  void start() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    writer_ = std::thread([this] {
      for (bool is_last = false; !is_last; write()) {
        std::unique_lock lock(mutex_);
        is_last = wake_.wait_for(lock, kWriteInterval, [this] { return is_stopping_; });
      }
    });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void stop() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    lock.unlock();
    wake_.notify_one();
    if (writer_.joinable()) writer_.join();
  }

  std::map<std::filesystem::path, std::vector<Miss>> take_counts() {
    std::map<std::filesystem::path, std::vector<Miss>> by_cache;
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      const bool is_abandoned = entry.counter.use_count() == 1;
      entry.miss.calls = entry.counter->take();
      if (std::exchange(entry.is_new, false) || entry.miss.calls > 0)
        by_cache[entry.cache].push_back(entry.miss);
      if (is_abandoned) entry.counter.reset();
    }
    std::erase_if(entries_, [](const Entry& entry) { return !entry.counter; });
    return by_cache;
  }

  std::mutex writing_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Entry> entries_;
  bool is_stopping_ = false;
  std::thread writer_;
};

}  // namespace

std::shared_ptr<CallCounter> note_miss(const std::filesystem::path& cache, Miss miss) {
  return MissLog::current()->add(cache, std::move(miss));
}

void flush_misses() { MissLog::current()->write(); }

}  // namespace hone
