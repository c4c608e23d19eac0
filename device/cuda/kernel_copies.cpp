#include "device/cuda/kernel_copies.hpp"

#include <algorithm>

#include "device/cuda/context.hpp"

namespace hone::cuda {
namespace {

using GraphFlag = std::shared_ptr<std::atomic<bool>>;

void raise_while_graph_lives(const GraphFlag& flag, CUgraph graph) {
  const CUhostFn lower = [](void* held) {
    const std::unique_ptr<GraphFlag> owned(static_cast<GraphFlag*>(held));
    **owned = false;
  };
  CUuserObject object = nullptr;
  *flag = true;
  check(driver().object_create(&object, new GraphFlag(flag), lower, 1,
                               CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "tie a kernel to a graph");
  check(driver().graph_retain_object(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
        "tie a kernel to a graph");
}

}  // namespace

KernelCopies::KernelCopies(std::shared_ptr<const Binary> binary, int gpu, const DeviceInfo& device)
    : binary_(std::move(binary)),
      gpu_(gpu),
      device_(device),
      first_(&copies_.emplace_back(Copy{{*binary_, gpu_, device_}}).kernel) {}

// Another context's event is not asked, since that context may be gone.
bool KernelCopies::Copy::is_free_in(std::uint64_t context) const {
  if (!last_launch) return !*is_in_graph;
  return user.context == context && driver().event_query(last_launch.get()) == CUDA_SUCCESS;
}

KernelCopies::Copy& KernelCopies::take(const User& user, CUgraph graph) {
  auto copy = std::ranges::find(copies_, user, &Copy::user);
  if (copy != copies_.end()) return *copy;

  const RelaxedCapture relaxed;
  copy = std::ranges::find_if(copies_,
                              [&](const Copy& each) { return each.is_free_in(user.context); });
  if (copy == copies_.end()) copy = copies_.insert(copy, Copy{{*binary_, gpu_, device_}});
  copy->kernel.function();
  CUevent event = nullptr;
  if (graph != nullptr) {
    raise_while_graph_lives(copy->is_in_graph, graph);
  } else {
    check(driver().event_create(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  }
  copy->last_launch.reset(event);
  copy->user = user;
  return *copy;
}

void KernelCopies::with_own_copy(CUstream stream,
                                 const std::function<void(const LoadedKernel&)>& enqueue) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  check(driver().capture_info(stream, &status, &capture, &graph, nullptr, nullptr),
        "query a stream");
  const bool is_captured = status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  // A handle can be used again once its stream is destroyed, though its work may still be running.
  unsigned long long id = reinterpret_cast<std::uintptr_t>(stream);
  if (!is_captured) check(driver().stream_id(stream, &id), "query a stream");

  const std::lock_guard lock(mutex_);
  const Copy& copy = take({current_context_id(), is_captured ? capture + 1 : 0, id},
                          is_captured ? graph : nullptr);
  enqueue(copy.kernel);
  if (!is_captured) check(driver().event_record(copy.last_launch.get(), stream), "record an event");
}

}  // namespace hone::cuda
