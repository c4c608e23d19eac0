#include "device/cuda/event_order.hpp"

#include "device/cuda/graph.hpp"

namespace hone::cuda {

void EventOrder::join(Stream stream) {
  const ContextScope scope(home_);
  auto* const queue = static_cast<CUstream>(stream);
  const std::lock_guard lock(mutex_);
  if (is_capturing(queue)) {
    has_been_captured_ = true;
    const RelaxedCapture relaxed;
    if (event_) check(driver().event_synchronize(event_.get()), "wait for an event");
    return;
  }
  if (event_) check(driver().stream_wait(queue, event_.get(), 0), "order two streams");
  // Any context can wait for an event, but only its own can record it.
  if (const std::uint64_t context = current_context_id(); !event_ || context != context_id_) {
    CUevent event = nullptr;
    check(driver().event_create(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    event_.reset(event);
    context_id_ = context;
  }
  check(driver().event_record(event_.get(), queue), "record an event");
}

bool EventOrder::is_idle() {
  const ContextScope scope(home_);
  const RelaxedCapture relaxed;
  const std::lock_guard lock(mutex_);
  return !event_ || driver().event_query(event_.get()) == CUDA_SUCCESS;
}

}  // namespace hone::cuda
