#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <optional>

#include "hone/error.hpp"
#include "runtime/kernel_store.hpp"
#include "system/thread_pool.hpp"

namespace hone {

/// Compiles candidates on all cores, ahead of the device. Destroying it cancels what is left.
class CompileQueue {
 public:
  struct Compiled {
    Config config;
    std::optional<Error> failure;
    Seconds took;
  };

  /// `timeout` is for each candidate.
  CompileQueue(KernelStore& store, Seconds timeout, int threads)
      : store_(store), timeout_(timeout), threads_(threads), pool_(threads_) {}
  ~CompileQueue() { cancelled_ = true; }
  CompileQueue(const CompileQueue&) = delete;
  CompileQueue& operator=(const CompileQueue&) = delete;

  int size() const { return static_cast<int>(pending_.size()); }
  bool is_full() const { return size() > threads_; }

  void push(Config config, std::vector<Kernel> kernels) {
    pending_.push_back(
        pool_.submit([this, config = std::move(config), kernels = std::move(kernels)] {
          const Clock::time_point start = Clock::now();
          try {
            const Deadline deadline(timeout_, &cancelled_);
            for (const Kernel& kernel : kernels) store_.get(kernel, deadline);
            return Compiled{config, std::nullopt, elapsed_since(start)};
          } catch (const Error& failure) {
            return Compiled{config, failure, elapsed_since(start)};
          }
        }));
  }

  /// The oldest candidate, if it is ready within `wait`.
  std::optional<Compiled> pop(Seconds wait) {
    if (pending_.front().wait_for(wait) != std::future_status::ready) return std::nullopt;
    Compiled compiled = pending_.front().get();
    pending_.pop_front();
    return compiled;
  }

  /// The oldest that is ready, so that one slow compile does not leave the other cores idle.
  std::optional<Compiled> pop_any(Seconds wait) {
    const auto ready = std::find_if(pending_.begin(), pending_.end(), [](const auto& each) {
      return each.wait_for(Seconds(0)) == std::future_status::ready;
    });
    if (ready != pending_.end()) std::rotate(pending_.begin(), ready, ready + 1);
    return pop(wait / 10);
  }

 private:
  KernelStore& store_;
  Seconds timeout_;
  int threads_;
  std::atomic<bool> cancelled_ = false;
  std::deque<std::future<Compiled>> pending_;
  ThreadPool pool_;
};

}  // namespace hone
