#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "device/device.hpp"
#include "hone/buffer.hpp"

namespace hone::rwkv7 {

/// Memory for passes that stays at one address, since their graphs hold that. Passes share one
/// buffer, unless they overlap on several streams. Thread-safe.
class ScratchPool {
 public:
  explicit ScratchPool(Dispatcher dispatcher) : dispatcher_(std::move(dispatcher)) {}

  /// Calls enqueue(memory) with at least `bytes`, which are free in the order of the stream. A
  /// buffer that is too small is replaced by one of grown_bytes().
  void use(Stream stream, i64 bytes, const std::function<i64()>& grown_bytes,
           const std::function<void(char*)>& enqueue);

 private:
  struct Scratch {
    std::unique_ptr<StreamOrder> order;
    Stream last_stream = nullptr;
    std::optional<Buffer> memory = {};
  };

  Scratch& scratch_for(Stream stream);

  Dispatcher dispatcher_;
  std::mutex mutex_;
  std::vector<Scratch> all_;
};

}  // namespace hone::rwkv7
