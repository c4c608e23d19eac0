#include "runtime/miss_log.hpp"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <thread>

#include "cache/cache.hpp"
#include "system/deadline.hpp"

namespace hone {
namespace {

constexpr std::chrono::seconds kWriteInterval{3};
constexpr std::chrono::milliseconds kWritePatience{500};
// A worker's calls wait for writes for at most this long, plus this share of its life.
constexpr Seconds kWaitAllowed{1};
constexpr double kShareAllowed = 0.05;

/// As that of a pool's worker does, however it was started and whenever it loaded hone.
bool parent_runs_this_program() {
  std::error_code ignored;
  return std::filesystem::equivalent("/proc/self/exe",
                                     "/proc/" + std::to_string(getppid()) + "/exe", ignored);
}

}  // namespace

/// This process's part in getting the table's misses into their caches.
class MissLog {
 public:
  /// Never destroyed, since dispatchers may outlive static destructors.
  static MissLog*& current() {
    static MissLog* log = [] {
      auto* const first = new MissLog(MissTable(), parent_runs_this_program());
      // A fork waits for a write to end, so that the child inherits no lock and no open connection.
      // The child has no writer until its first call of a miss.
      pthread_atfork([] { current()->writing_.lock(); }, [] { current()->writing_.unlock(); },
                     [] { current() = new MissLog(current()->table_, true); });
      std::atexit([] { current()->stop(); });
      return first;
    }();
    return log;
  }

  MissTable& table() { return table_; }

  void start() {
    const std::lock_guard lock(mutex_);
    if (is_stopping_ || writer_.joinable()) return;
    // The program's signal handlers must not find themselves on a thread that it does not know.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    writer_ = std::thread([this] {
      while (rest()) write();
    });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void write() {
    table_.drain([this](const std::filesystem::path& cache, const std::vector<Miss>& misses) {
      const std::lock_guard writing(writing_);
      try {
        Cache(cache, kWritePatience).add_misses(misses);
      } catch (const Error& error) {
        warn_of_cache(cache, error);
        return false;
      }
      return true;
    });
  }

  /// Workers leave by _exit or a signal, and may have no relative that would write for them.
  void write_if_worker() {
    const Clock::time_point start = Clock::now();
    std::unique_lock lock(mutex_);
    if (!is_worker_ || waited_ > kWaitAllowed + kShareAllowed * elapsed_since(born_)) return;
    lock.unlock();
    write();
    const Seconds took = elapsed_since(start);
    lock.lock();
    // A locked cache uses up the allowance at once.
    waited_ += took < kWritePatience ? took : took + kWaitAllowed;
  }

 private:
  MissLog(MissTable table, bool is_worker) : table_(table), is_worker_(is_worker) {
    CallCounter::this_process = getpid();
  }

  /// False if it is time to stop.
  bool rest() {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, kWriteInterval, [this] { return is_stopping_; });
  }

  void stop() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    lock.unlock();
    wake_.notify_one();
    if (writer_.joinable()) writer_.join();
    write();
  }

  MissTable table_;
  bool is_worker_;
  Clock::time_point born_ = Clock::now();
  std::mutex writing_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Seconds waited_{0};
  bool is_stopping_ = false;
  std::thread writer_;
};

namespace {

/// A parent that never calls hone must have the table too, to write at its exit what workers left.
[[gnu::constructor]] void share_misses_from_the_start() {
  try {
    MissLog::current();
  } catch (const Error&) {
    return;  // The first miss tries again, and reports it.
  }
}

}  // namespace

CallCounter::CallCounter(std::filesystem::path cache, Miss miss)
    : cache_(std::move(cache)),
      miss_(std::move(miss)),
      table_edition_(MissLog::current()->table().edition()) {
  take_place();
}

void CallCounter::take_place() {
  const MissTable::Place place = MissLog::current()->table().enter(cache_, miss_);
  calls_ = place.calls;
  edition_ = place.edition;
}

void CallCounter::add_first() {
  if (edition_ != table_edition_) take_place();
  calls_.load()->add(this_process + thread_number(), 1);
  MissLog::current()->start();
  if (called_in_.exchange(this_process) == 0) MissLog::current()->write_if_worker();
}

std::shared_ptr<CallCounter> note_miss(const std::filesystem::path& cache, Miss miss) {
  MissLog::current()->start();
  return std::make_shared<CallCounter>(cache, std::move(miss));
}

void flush_misses() { MissLog::current()->write(); }

void warn_of_cache(const std::filesystem::path& cache, const Error& error) {
  if (MissLog::current()->table().is_first_warning(cache))
    std::fprintf(stderr, "hone: warning: %s. Going on without it.\n", error.what());
}

}  // namespace hone
