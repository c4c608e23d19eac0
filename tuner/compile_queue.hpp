#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "hone/error.hpp"
#include "runtime/kernel_store.hpp"
#include "system/thread_pool.hpp"
#include "tuner/worker_client.hpp"

namespace hone {

/// However short the time-out for candidates, a tuning cannot do without some compiles.
constexpr Seconds kFirstCompileLimit{120};
/// How long to wait for a compile before looking for an interrupt again.
constexpr Seconds kCompileWait{0.1};

/// Compiles candidates on all cores, ahead of the device. Each kernel is a job of its own, which
/// the candidates that have it share. Destroying the queue cancels what is left.
///
/// Within a process NVRTC parses one source at a time, and cannot be stopped while it waits for its
/// turn. So each thread has a worker process for it.
class CompileQueue {
 public:
  struct Setup {
    std::filesystem::path worker;
    Problem problem;
    DeviceInfo device;
    Seconds timeout;  ///< For each kernel.
    int threads;
    bool is_for_many = false;  ///< So it pays to precompile heavy headers.
  };

  struct Compiled {
    Config config;
    std::optional<Error> failure;
    Seconds took;     ///< For the kernels that no earlier candidate had.
    Seconds latency;  ///< From its push to its pop, or its longest compile if that began earlier.
  };

  CompileQueue(KernelStore& store, Setup setup);
  ~CompileQueue() { cancelled_ = true; }
  CompileQueue(const CompileQueue&) = delete;
  CompileQueue& operator=(const CompileQueue&) = delete;

  int size() const { return static_cast<int>(pending_.size()); }
  int threads() const { return setup_.threads; }
  int capacity() const { return setup_.threads + 1; }
  bool is_full() const { return size() >= capacity(); }

  void push(const Config& config) { push(config, setup_.timeout); }
  void push(const Config& config, Seconds timeout);
  /// The kernels of the problem's checks, as a candidate whose config is empty.
  void push_checks();
  /// Compiles a config that may be pushed later, on cores that would otherwise be idle.
  void prefetch(const Config& config);
  /// Forgets the candidates, and every compile that has not started.
  void clear();

  /// The oldest candidate, if it is ready within `wait`.
  std::optional<Compiled> pop(Seconds wait);
  /// The oldest that is ready, so that one slow compile does not leave the other cores idle.
  std::optional<Compiled> pop_any(Seconds wait);

 private:
  struct Job {
    std::optional<Config> config;
    std::size_t index;  ///< As for WorkerClient::compile().
    Kernel kernel;
    Seconds timeout;
    bool is_wanted = false;  ///< By a candidate, and not just by a prefetch.
    bool is_done = false;
    std::exception_ptr failure = {};
    Seconds took{0};
  };
  using Jobs = std::vector<std::shared_ptr<Job>>;

  struct Candidate {
    Config config;
    Jobs jobs;
    Clock::time_point pushed = Clock::now();

    bool is_ready() const;
  };

  Jobs jobs_of(const std::optional<Config>& config, Seconds timeout, bool is_wanted);
  std::optional<Compiled> pop_among(std::size_t oldest, Seconds wait);
  void run_next();
  void compile(const Job& job);
  WorkerClient& own_worker();

  KernelStore& store_;
  Setup setup_;
  bool precompiles_;
  std::atomic<bool> cancelled_ = false;
  std::deque<Candidate> pending_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;  ///< By the digests of their kernels.

  std::mutex mutex_;  ///< For what follows, and for the state of every job.
  std::condition_variable finished_;
  Jobs waiting_;
  std::map<std::thread::id, WorkerClient> workers_;
  ThreadPool pool_;
};

}  // namespace hone
