#include "device/cuda/graph.hpp"

#include <algorithm>

#include "device/cuda/context.hpp"

namespace hone::cuda {

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().capture_info(stream, &status, nullptr, nullptr, nullptr, nullptr),
        "query a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::vector<CUgraphNode> capture_frontier(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  check(driver().capture_info(stream, &status, nullptr, nullptr, &nodes, &count),
        "query a capture");
  return {nodes, nodes + count};
}

void set_capture_frontier(CUstream stream, std::vector<CUgraphNode> nodes) {
  std::sort(nodes.begin(), nodes.end());
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  check(driver().capture_set_dependencies(stream, nodes.data(), nodes.size(),
                                          CU_STREAM_SET_CAPTURE_DEPENDENCIES),
        "branch a capture");
}

OwnedGraph record_graph(const Enqueue& enqueue) {
  const RelaxedCapture relaxed;
  CUstream created = nullptr;
  check(driver().stream_create(&created, CU_STREAM_NON_BLOCKING), "create a stream");
  const OwnedStream stream(created);

  check(driver().capture_begin(created, CU_STREAM_CAPTURE_MODE_RELAXED), "record a graph");
  CUgraph recorded = nullptr;
  try {
    enqueue(created);
  } catch (...) {
    if (driver().capture_end(created, &recorded) == CUDA_SUCCESS) driver().graph_destroy(recorded);
    throw;
  }
  check(driver().capture_end(created, &recorded), "record a graph");
  const Owned<CUgraph, &Driver::graph_destroy> graph(recorded);

  CUgraphExec executable = nullptr;
  check(driver().graph_instantiate(&executable, recorded, 0), "instantiate a graph");
  return OwnedGraph(executable);
}

GraphSet::~GraphSet() {
  while (!recent_first_.empty()) forget_oldest();
}

// The driver frees a graph that is still running only when it has finished.
void GraphSet::forget_oldest() {
  if (const auto graph = recent_first_.back().second.lock()) store_.drop(graph.get());
  recent_first_.pop_back();
}

void GraphSet::launch(const Key& key, CUstream stream, const Enqueue& enqueue, i64 steps,
                      bool waits_for_repeat) {
  // The driver does not tell what a graph takes, so this is an estimate.
  constexpr i64 kBytesOfAStep = 20 << 10;
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(recent_first_.begin(), recent_first_.end(),
                                  [&](const auto& entry) { return entry.first == key; });
  if (found != recent_first_.end()) {
    recent_first_.splice(recent_first_.begin(), recent_first_, found);
  } else {
    recent_first_.push_front({key, {}});
    if (recent_first_.size() > kCapacity) forget_oldest();
    if (waits_for_repeat) return enqueue(stream);
  }
  auto graph = recent_first_.front().second.lock();
  if (graph) {
    store_.touch(graph.get());
  } else {
    graph = record_graph(enqueue);
    recent_first_.front().second = graph;
    const RelaxedCapture relaxed;
    store_.keep(graph, steps * kBytesOfAStep);
  }
  check(driver().graph_launch(graph.get(), stream), "launch a graph");
}

}  // namespace hone::cuda
