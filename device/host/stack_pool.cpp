#include "device/host/stack_pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "core/fail.hpp"
#include "system/files.hpp"

namespace hone::host {
namespace {

// CUDA gives a thread up to 512 KiB of local memory. Only the pages that are touched cost anything.
constexpr std::size_t kStackBytes = std::size_t{640} << 10;

}  // namespace

StackPool::StackPool(int threads)
    : threads_(threads),
      memory_(static_cast<char*>(mmap(nullptr, kStackBytes * threads_, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (memory_ == MAP_FAILED) {
    fail(ErrorKind::out_of_memory, "cannot map stacks for the host device: {}",
         last_system_error());
  }
}

StackPool::~StackPool() { munmap(memory_, kStackBytes * threads_); }

StackPool::Lease StackPool::lease(int thread) {
  for (; guarded_ <= thread; ++guarded_) {
    mprotect(memory_ + guarded_ * kStackBytes, getpagesize(), PROT_NONE);
  }
  // Staggered, or the tops of all the stacks would fight over the same few cache sets.
  const std::size_t size = kStackBytes - std::size_t{256} * (thread % 256);
  Lease lease;
  lease.stack.size = size;
  lease.stack.sp = memory_ + thread * kStackBytes + size;
  return lease;
}

Range StackPool::range() const {
  return {reinterpret_cast<std::uintptr_t>(memory_), kStackBytes * threads_, true};
}

}  // namespace hone::host
