#pragma once

#include <memory>

#include "runtime/kernel_store.hpp"
#include "runtime/routine_table.hpp"
#include "runtime/selection.hpp"

namespace hone {

/// One device with its cache: picks configs, binds their plans and remembers the outcome.
class Runtime {
 public:
  /// How long a call waits for a locked cache before it goes on without.
  static constexpr std::chrono::milliseconds kDispatchPatience{500};

  Runtime(DeviceId device, const std::filesystem::path& cache,
          std::chrono::milliseconds patience = kDispatchPatience);

  std::shared_ptr<const Routine> prepare(const Problem& problem);
  /// With a pinned config, which the default completes. This one is not remembered.
  std::shared_ptr<const Routine> prepare(const Problem& problem, const Config& pinned);
  void refresh() { routines_.clear(); }

  Choice choose(const Problem& problem);
  /// Compiles whatever the plan needs and binds it.
  std::unique_ptr<Executable> bind(const Plan& plan, const std::vector<Operand>& operands);
  Provenance provenance(const Problem& problem, const Config& config);

  DeviceId device_id() const { return device_id_; }
  Device& device() { return *device_; }
  KernelStore& kernels() { return kernels_; }

 private:
  std::shared_ptr<const Routine> make_routine(const Problem& problem, Choice choice);

  DeviceId device_id_;
  std::shared_ptr<Device> device_;
  Cache cache_;
  OptionalCache optional_cache_{cache_};
  KernelStore kernels_;
  RoutineTable routines_;
};

}  // namespace hone
