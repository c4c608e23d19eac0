#include "models/rwkv7/scratch_pool.hpp"

#include "api/runtime_of.hpp"

namespace hone::rwkv7 {

ScratchPool::Scratch& ScratchPool::scratch_for(Stream stream) {
  constexpr std::size_t kMostBuffers = 4;
  for (Scratch& scratch : all_) {
    if (scratch.last_stream == stream) return scratch;
  }
  for (Scratch& scratch : all_) {
    if (scratch.order->is_idle()) return scratch;
  }
  if (all_.size() < kMostBuffers)
    all_.push_back({runtime_of(dispatcher_).device().make_stream_order()});
  return all_.back();
}

void ScratchPool::use(Stream stream, i64 bytes, const std::function<i64()>& grown_bytes,
                      const std::function<void(char*)>& enqueue) {
  const std::lock_guard lock(mutex_);
  Scratch& scratch = scratch_for(stream);
  if (scratch.memory && static_cast<i64>(scratch.memory->size()) < bytes) {
    dispatcher_.synchronize();
    scratch.memory.reset();
  }
  if (!scratch.memory) scratch.memory.emplace(dispatcher_, grown_bytes());
  scratch.last_stream = stream;
  scratch.order->join(stream);
  enqueue(scratch.memory->data<char>());
  scratch.order->join(stream);
}

}  // namespace hone::rwkv7
