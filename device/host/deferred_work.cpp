#include "device/host/deferred_work.hpp"

namespace hone::host {

void* DeferredWork::defer(Queue queue, Block::Deferred work, std::size_t payload_bytes) {
  Pending& pending = at(queue);
  pending.items.push_back(
      {pending.commits + 1, work,
       std::vector<std::max_align_t>(payload_bytes / sizeof(std::max_align_t) + 1)});
  return pending.items.back().payload.data();
}

void DeferredWork::complete(Queue queue, int group) {
  std::deque<Item>& items = at(queue).items;
  while (!items.empty() && items.front().group <= group) {
    Item item = std::move(items.front());
    items.pop_front();
    item.work(item.payload.data());
  }
}

const char* DeferredWork::unfinished() const {
  for (const auto& [queue, pending] : queues_) {
    if (!pending.items.empty()) return queue.second;
  }
  return nullptr;
}

}  // namespace hone::host
