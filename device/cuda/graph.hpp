#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "device/cuda/driver.hpp"
#include "device/lru_store.hpp"

namespace hone::cuda {

using Enqueue = std::function<void(CUstream)>;

bool is_capturing(CUstream stream);

/// The nodes that the next work captured on a stream will wait for.
std::vector<CUgraphNode> capture_frontier(CUstream stream);
void set_capture_frontier(CUstream stream, std::vector<CUgraphNode> nodes);

/// Captures what `enqueue` puts on a private stream.
OwnedGraph record_graph(const Enqueue& enqueue);

/// For all the graphs of one device, in the host's memory and the GPU's together. It has room
/// for a hundred plans of a few hundred launches each, which a server of a deep model can need.
constexpr i64 kMostGraphBytes = i64{2} << 30;

/// The graphs of one plan for the addresses that it has lately been called with. The device's store
/// owns them, so they count against its limit whoever holds the plan.
class GraphSet {
 public:
  using Key = std::vector<std::uint64_t>;

  explicit GraphSet(LruStore& store) : store_(store) {}
  ~GraphSet();
  GraphSet(const GraphSet&) = delete;
  GraphSet& operator=(const GraphSet&) = delete;

  /// Records the graph first if there is none for this key. Recording costs more than launching the
  /// steps, so with `waits_for_repeat` a key that has not been seen lately gets only those.
  void launch(const Key& key, CUstream stream, const Enqueue& enqueue, i64 steps,
              bool waits_for_repeat);

 private:
  static constexpr std::size_t kCapacity = 16;

  void forget_oldest();

  LruStore& store_;
  std::mutex mutex_;
  std::list<std::pair<Key, std::weak_ptr<OwnedGraph::element_type>>> recent_first_;
};

}  // namespace hone::cuda
