#include "hone/buffer.hpp"

#include "core/fail.hpp"
#include "runtime/runtime.hpp"

namespace hone {
namespace {

i64 checked_size(std::size_t bytes, std::size_t limit) {
  if (bytes > limit) reject("{} bytes is more than the buffer can hold ({})", bytes, limit);
  return static_cast<i64>(bytes);
}

}  // namespace

Buffer::Buffer(const Dispatcher& dispatcher, std::size_t bytes)
    : runtime_(dispatcher.runtime_), bytes_(bytes) {
  // The memory keeps its device alive, whatever order the members of a Buffer are replaced in.
  struct Allocation {
    std::shared_ptr<Runtime> owner;
    std::shared_ptr<void> memory;
  };
  const auto allocation = std::make_shared<Allocation>(
      Allocation{runtime_, runtime_->device().allocate(checked_size(bytes, std::size_t{1} << 62))});
  memory_ = {allocation, allocation->memory.get()};
}

void Buffer::upload(const void* source, std::size_t bytes) const {
  runtime_->device().upload(data(), source, checked_size(bytes, bytes_));
}

void Buffer::download(void* destination, std::size_t bytes) const {
  runtime_->device().download(destination, data(), checked_size(bytes, bytes_));
}

}  // namespace hone
