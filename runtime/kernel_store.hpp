#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "compiler/compiler.hpp"
#include "device/device.hpp"
#include "runtime/layers.hpp"

namespace hone {

/// For each kernel, the index of the first that is the same. A plan may launch a few kernels
/// hundreds of times, and this is much cheaper than their keys.
std::vector<std::size_t> first_occurrences(const std::vector<Kernel>& kernels);

/// Finds a kernel's binary in memory, else in the cache, else by compiling it. Threads that want
/// the same one share a compile, and no lock is held during it.
class KernelStore {
 public:
  /// `layers` may be null.
  KernelStore(const DeviceInfo& device, Layers* layers)
      : compiler_(make_compiler(device)), layers_(layers) {}

  using Compile = std::function<Binary()>;

  std::shared_ptr<const Binary> get(const Kernel& kernel, const Deadline& deadline = {});
  /// If it must be compiled, the caller's function does that.
  std::shared_ptr<const Binary> get(const Kernel& kernel, const Compile& compile);
  /// One for each kernel, in order. Compiles run on all cores.
  Binaries get_all(const std::vector<Kernel>& kernels, const Deadline& deadline = {});

  /// Nothing if it cannot compile, or may not.
  std::optional<std::string> compiler_version() const;

  /// Whether it has them all without a compile.
  bool has_all(const std::vector<Kernel>& kernels);
  /// How many kernels it has had to compile.
  int compiles() const { return compiles_; }

 private:
  using Pending = std::shared_future<std::shared_ptr<const Binary>>;

  std::shared_ptr<const Binary> get(const std::string& key, const Kernel& kernel,
                                    const Compile& compile);
  Binary fetch(const std::string& key, const Kernel& kernel, const Compile& compile);
  Compile compiling(const Kernel& kernel, const Deadline& deadline) const;

  std::unique_ptr<Compiler> compiler_;
  Layers* layers_;
  std::mutex mutex_;
  std::map<std::string, Pending> binaries_;
  std::atomic<int> compiles_ = 0;
};

}  // namespace hone
