#pragma once

#include <deque>
#include <map>
#include <vector>

#include "core/host_abi.hpp"

namespace hone::host {

/// A block's asynchronous work that has been started and not yet waited for. See Block::defer().
class DeferredWork {
 public:
  void* defer(Queue queue, Block::Deferred work, std::size_t payload_bytes);
  void commit(Queue queue) { ++at(queue).commits; }
  int last_commit(Queue queue) { return at(queue).commits; }
  void complete(Queue queue, int group);

  /// The kind of some work that is still undone, or null.
  const char* unfinished() const;
  void clear() { queues_.clear(); }

 private:
  struct Item {
    int group;
    Block::Deferred work;
    std::vector<std::max_align_t> payload;
  };
  struct Pending {
    int commits = 0;
    std::deque<Item> items;
  };

  Pending& at(Queue queue) { return queues_[{queue.owner, queue.kind}]; }

  std::map<std::pair<const void*, const char*>, Pending> queues_;
};

}  // namespace hone::host
