#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "device/cuda/loaded_kernel.hpp"

namespace hone::cuda {

/// A kernel's copies on one GPU. A kernel whose variables are filled for each launch needs a copy
/// for each stream that is running it and each graph that holds it, or they would overwrite each
/// other's values. Any other has just the first.
class KernelCopies {
 public:
  KernelCopies(std::shared_ptr<const Binary> binary, int gpu, const DeviceInfo& device);

  const Binary& binary() const { return *binary_; }
  const LoadedKernel& first() const { return *first_; }

  /// Calls enqueue() with a copy that only this stream uses, until that work has ended.
  void with_own_copy(CUstream stream, const std::function<void(const LoadedKernel&)>& enqueue);

 private:
  /// A stream in a context, or in a capture.
  struct User {
    std::uint64_t context = 0;
    std::uint64_t capture = 0;
    std::uint64_t stream = 0;

    bool operator==(const User&) const = default;
  };

  struct Copy {
    LoadedKernel kernel;
    User user = {};
    OwnedEvent last_launch = {};  ///< Null if a graph has it, or nothing does.
    /// The driver clears it on a thread of its own, when the graph and its launches are gone.
    std::shared_ptr<std::atomic<bool>> is_in_graph = std::make_shared<std::atomic<bool>>(false);

    bool is_free_in(std::uint64_t context) const;
  };

  Copy& take(const User& user, CUgraph graph);

  std::shared_ptr<const Binary> binary_;
  int gpu_;
  const DeviceInfo& device_;
  std::mutex mutex_;
  std::list<Copy> copies_;
  const LoadedKernel* first_;
};

}  // namespace hone::cuda
