#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "device/cuda/driver.hpp"

namespace hone::cuda {

using Enqueue = std::function<void(CUstream)>;

bool is_capturing(CUstream stream);

/// The nodes that the next work captured on a stream will wait for.
std::vector<CUgraphNode> capture_frontier(CUstream stream);
void set_capture_frontier(CUstream stream, std::vector<CUgraphNode> nodes);

/// Captures what `enqueue` puts on a private stream.
OwnedGraph record_graph(const Enqueue& enqueue);

/// The graphs of one plan for the addresses that it has lately been called with.
class GraphSet {
 public:
  using Key = std::vector<std::uint64_t>;

  /// Records the graph first if there is none for this key. Recording costs more than launching the
  /// steps, so with `waits_for_repeat` a key that has not been seen lately gets only those.
  void launch(const Key& key, CUstream stream, const Enqueue& enqueue, bool waits_for_repeat);

 private:
  static constexpr std::size_t kCapacity = 16;

  std::mutex mutex_;
  std::list<std::pair<Key, OwnedGraph>> recent_first_;
};

}  // namespace hone::cuda
