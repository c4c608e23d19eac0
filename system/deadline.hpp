#pragma once

#include <atomic>
#include <chrono>

namespace hone {

using Clock = std::chrono::steady_clock;

inline std::chrono::duration<double> elapsed_since(Clock::time_point start) {
  return Clock::now() - start;
}

/// When to give up: after a time, or as soon as a flag is raised. By default never.
class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(std::chrono::duration<double> limit, const std::atomic<bool>* cancel = nullptr)
      : limit_(limit), cancel_(cancel) {}

  bool passed() const { return elapsed_since(start_) > limit_ || (cancel_ != nullptr && *cancel_); }

 private:
  Clock::time_point start_ = Clock::now();
  std::chrono::duration<double> limit_ = std::chrono::duration<double>::max();
  const std::atomic<bool>* cancel_ = nullptr;
};

}  // namespace hone
