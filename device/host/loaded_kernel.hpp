#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "core/binary.hpp"
#include "device/host/address_space.hpp"
#include "hone/op/plan.hpp"

namespace hone::host {

/// A kernel's shared object, loaded into this process.
class LoadedKernel {
 public:
  explicit LoadedKernel(const Binary& binary);

  std::span<const int> parameter_bytes() const;
  int static_shared_bytes() const;

  /// Throws ErrorKind::launch if the host device cannot run it, though a GPU may.
  void check(const Launch& launch) const;

  /// Runs every block, in an order drawn from the seed. `memory` is what the arguments point at,
  /// and `fills` is where the bytes for its variables are.
  /// Throws ErrorKind::fault, naming the kernel, block and thread.
  void run(const Launch& launch, void* const* arguments, std::span<const void* const> fills,
           AddressSpace memory, std::uint64_t seed) const;

 private:
  struct Close {
    void operator()(void* library) const;
  };

  /// The calling thread's copy of the static shared memory.
  Range static_shared() const;

  std::unique_ptr<void, Close> library_;
  const Module* module_ = nullptr;
  const Variable* variables_ = nullptr;
  std::vector<Range> segments_;
  std::size_t thread_local_bytes_ = 0;
  mutable std::mutex mutex_;  ///< The module has room for one block at a time.
};

}  // namespace hone::host
