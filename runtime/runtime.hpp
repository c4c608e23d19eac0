#pragma once

#include "runtime/routine_maker.hpp"
#include "runtime/routine_table.hpp"

namespace hone {

/// One device with its caches: picks configs, binds their plans and remembers the outcome.
class Runtime {
 public:
  Runtime(DeviceId device, const LayerOptions& options);

  /// The problem need not have been validated.
  std::shared_ptr<const Routine> prepare(const Problem& problem);

  /// With a pinned config, which the default completes. This one is not remembered.
  std::shared_ptr<const Routine> prepare(const Problem& problem, const Config& pinned);

  void refresh() { routines_.clear(); }

  Choice choose(const Problem& problem) { return decide(problem).choice; }

  /// Compiles whatever the plan needs and binds it.
  std::unique_ptr<Executable> bind(const Plan& plan, const std::vector<Operand>& operands);

  DeviceId device_id() const { return maker_->id(); }
  Device& device() { return maker_->device(); }
  KernelStore& kernels() { return maker_->kernels(); }
  const Freshness& freshness() const { return freshness_; }

 private:
  Decision decide(const Problem& problem);
  std::shared_ptr<Routine> make_routine(const Problem& problem);

  std::shared_ptr<RoutineMaker> maker_;
  bool records_misses_;
  Freshness freshness_;
  RoutineTable routines_;
};

}  // namespace hone
