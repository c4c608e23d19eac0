#include "runtime/kernel_store.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/fail.hpp"
#include "runtime/log.hpp"
#include "system/thread_pool.hpp"

namespace hone {

std::vector<std::size_t> first_occurrences(const std::vector<Kernel>& kernels) {
  const auto identity = [](const Kernel& kernel) {
    return std::tie(kernel.entry, kernel.file, kernel.sources, kernel.constants, kernel.variables,
                    kernel.unfilled, kernel.options, kernel.needs_nvcc);
  };
  std::map<decltype(identity(kernels.front())), std::size_t> seen;
  std::vector<std::size_t> firsts;
  firsts.reserve(kernels.size());
  for (const Kernel& kernel : kernels)
    firsts.push_back(seen.try_emplace(identity(kernel), firsts.size()).first->second);
  return firsts;
}

std::shared_ptr<const Binary> KernelStore::get(const Kernel& kernel, const Deadline& deadline) {
  return get(kernel, compiling(kernel, deadline));
}

std::shared_ptr<const Binary> KernelStore::get(const Kernel& kernel, const Compile& compile) {
  return get(compiler_->key(kernel), kernel, compile);
}

KernelStore::Compile KernelStore::compiling(const Kernel& kernel, const Deadline& deadline) const {
  return [this, &kernel, &deadline] { return compiler_->compile(kernel, deadline); };
}

std::shared_ptr<const Binary> KernelStore::get(const std::string& key, const Kernel& kernel,
                                               const Compile& compile) {
  std::promise<std::shared_ptr<const Binary>> promise;
  std::unique_lock lock(mutex_);
  const auto [entry, is_ours] = binaries_.try_emplace(key, promise.get_future().share());
  const Pending pending = entry->second;
  lock.unlock();

  if (is_ours) {
    try {
      promise.set_value(std::make_shared<const Binary>(fetch(key, kernel, compile)));
    } catch (...) {
      // Those who are waiting share the failure, but the next caller tries again.
      lock.lock();
      binaries_.erase(key);
      lock.unlock();
      promise.set_exception(std::current_exception());
    }
  }
  return pending.get();
}

std::optional<std::string> KernelStore::compiler_version() const {
  return layers_ != nullptr && layers_->is_frozen() ? std::nullopt : compiler_->version();
}

bool KernelStore::has_all(const std::vector<Kernel>& kernels) {
  std::set<std::string> keys;
  for (const Kernel& kernel : kernels) keys.insert(compiler_->key(kernel));
  return std::all_of(keys.begin(), keys.end(), [&](const std::string& key) {
    std::unique_lock lock(mutex_);
    if (binaries_.contains(key)) return true;
    lock.unlock();
    return layers_ != nullptr && layers_->binary(key, compiler_version()).has_value();
  });
}

Binary KernelStore::fetch(const std::string& key, const Kernel& kernel, const Compile& compile) {
  const std::optional<std::string> version = compiler_version();
  // With no compiler here, one from any version is better than none.
  if (auto stored = layers_ != nullptr ? layers_->binary(key, version) : std::nullopt) {
    log_decision("{} with {} is from a cache", kernel.symbol(), to_string(kernel.constants));
    return std::move(*stored);
  }
  if (layers_ != nullptr && layers_->is_frozen()) {
    fail(ErrorKind::unavailable,
         "hone is frozen, and no cache has {} with {}. Fill one with `hone compile`",
         kernel.symbol(), to_string(kernel.constants));
  }
  const Clock::time_point start = Clock::now();
  StoredBinary made{key, version.value_or(""), compile()};
  ++compiles_;
  log_decision("compiled {}{} in {:.2f} s", kernel.symbol(), with_constants(kernel.constants),
               elapsed_since(start).count());
  if (layers_ != nullptr) layers_->store_binary(made);
  return std::move(made.binary);
}

Binaries KernelStore::get_all(const std::vector<Kernel>& kernels, const Deadline& deadline) {
  std::vector<std::string> keys;
  std::map<std::string, const Kernel*> missing;
  const std::vector<std::size_t> firsts = first_occurrences(kernels);
  for (const Kernel& kernel : kernels) {
    const std::size_t first = firsts[keys.size()];
    keys.push_back(first < keys.size() ? keys[first] : compiler_->key(kernel));
    const std::lock_guard lock(mutex_);
    if (!binaries_.contains(keys.back())) missing.emplace(keys.back(), &kernel);
  }
  if (missing.size() > 1) {
    ThreadPool pool(std::min(core_count(), static_cast<int>(missing.size())));
    std::vector<std::future<void>> jobs;
    jobs.reserve(missing.size());
    for (const auto& entry : missing) {
      jobs.push_back(pool.submit(
          [&] { get(entry.first, *entry.second, compiling(*entry.second, deadline)); }));
    }
    for (std::future<void>& job : jobs) job.get();
  }
  Binaries binaries;
  for (std::size_t i = 0; i < kernels.size(); ++i)
    binaries.push_back(get(keys[i], kernels[i], compiling(kernels[i], deadline)));
  return binaries;
}

}  // namespace hone
