#pragma once

#include <future>
#include <memory>
#include <span>
#include <vector>

#include "device/device.hpp"
#include "hone/dispatcher.hpp"
#include "runtime/miss_log.hpp"
#include "runtime/scalar_switch.hpp"

namespace hone {

/// One problem, ready to run with one config. This is all that a warm call touches.
class Routine {
 public:
  Routine(std::shared_ptr<Device> device, const Problem& problem, Choice choice, const Plan& plan,
          const Binaries& binaries);

  void count_calls_in(std::shared_ptr<CallCounter> counter) { calls_ = std::move(counter); }
  void switch_on_scalars(std::unique_ptr<const ScalarSwitch> by) { scalars_ = std::move(by); }
  /// For a cooperative plan: what runs in its place on a stream that has just some of the SMs.
  void in_part_run(std::function<std::shared_ptr<const Routine>()> make) {
    in_part_ = std::async(std::launch::deferred, std::move(make));
  }

  const Choice& choice() const { return choice_; }
  i64 workspace_bytes() const { return workspace_bytes_; }
  i64 footprint_bytes() const { return footprint_bytes_; }
  const std::vector<Operand>& operands() const { return operands_; }
  const Executable& executable() const { return *executable_; }

  /// Checks the operands, then enqueues the plan.
  void run(std::span<const Argument> arguments, const RunOptions& options) const;

 private:
  std::shared_ptr<const Routine> substitute(std::span<const Argument> arguments,
                                            Stream stream) const;
  void check_operands(std::span<const Argument> arguments) const;
  void check_workspace(const RunOptions& options) const;

  std::shared_ptr<Device> device_;
  const Op& op_;
  Choice choice_;
  std::vector<Operand> operands_;
  std::vector<std::uint64_t> operand_bytes_;
  i64 workspace_bytes_;
  i64 footprint_bytes_;
  std::unique_ptr<Executable> executable_;
  std::string label_;  ///< For profilers.
  std::shared_ptr<CallCounter> calls_;
  std::unique_ptr<const ScalarSwitch> scalars_;
  std::shared_future<std::shared_ptr<const Routine>> in_part_;
};

}  // namespace hone
