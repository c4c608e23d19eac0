#pragma once

#include <cstddef>
#include <memory>

#include "hone/dispatcher.hpp"
#include "hone/export.hpp"

namespace hone {

/// Memory on a dispatcher's device, for programs that have no allocator of their own. Any other
/// device pointer serves as well. Copies of a Buffer share the memory.
class HONE_API Buffer {
 public:
  Buffer(const Dispatcher& dispatcher, std::size_t bytes);

  template <class T = void>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  std::size_t size() const { return bytes_; }

  /// Both wait for all of the device's work, then copy the first `bytes` bytes.
  void upload(const void* source, std::size_t bytes) const;
  void download(void* destination, std::size_t bytes) const;

 private:
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<void> memory_;
  std::size_t bytes_;
};

}  // namespace hone
