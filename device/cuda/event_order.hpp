#pragma once

#include <atomic>
#include <mutex>

#include "device/cuda/context.hpp"
#include "device/device.hpp"

namespace hone::cuda {

/// One event, which each stream that joins waits for and then records anew.
class EventOrder final : public StreamOrder {
 public:
  explicit EventOrder(const Home& home) : home_(home) {}

  void join(Stream stream) override;
  bool is_idle() override;
  bool has_been_captured() override { return has_been_captured_; }

 private:
  Home home_;
  std::atomic<bool> has_been_captured_ = false;
  std::mutex mutex_;
  OwnedEvent event_;  ///< Null until a stream joins.
  std::uint64_t context_id_ = 0;
};

}  // namespace hone::cuda
