#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "hone/error.hpp"
#include "runtime/kernel_store.hpp"
#include "system/thread_pool.hpp"
#include "tuner/worker_client.hpp"

namespace hone {

/// Compiles candidates on all cores, ahead of the device. Destroying it cancels what is left.
///
/// Within a process NVRTC parses one source at a time, and cannot be stopped while it waits for its
/// turn. So each thread has a worker process for it.
class CompileQueue {
 public:
  struct Setup {
    std::filesystem::path worker;
    Problem problem;
    DeviceInfo device;
    Seconds timeout;  ///< For each candidate.
    int threads;
    bool is_for_many = false;  ///< So it pays to precompile heavy headers.
  };

  struct Compiled {
    Config config;
    std::optional<Error> failure;
    Seconds took;
  };

  CompileQueue(KernelStore& store, Setup setup);
  ~CompileQueue() { cancelled_ = true; }
  CompileQueue(const CompileQueue&) = delete;
  CompileQueue& operator=(const CompileQueue&) = delete;

  int size() const { return static_cast<int>(pending_.size()); }
  bool is_full() const { return size() > setup_.threads; }

  void push(const Config& config);
  /// The oldest candidate, if it is ready within `wait`.
  std::optional<Compiled> pop(Seconds wait);
  /// The oldest that is ready, so that one slow compile does not leave the other cores idle.
  std::optional<Compiled> pop_any(Seconds wait);

 private:
  void compile(const Config& config, const std::vector<Kernel>& kernels);
  WorkerClient& own_worker();

  KernelStore& store_;
  Setup setup_;
  bool precompiles_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::map<std::thread::id, WorkerClient> workers_;
  std::deque<std::future<Compiled>> pending_;
  ThreadPool pool_;
};

}  // namespace hone
