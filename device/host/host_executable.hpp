#pragma once

#include <vector>

#include "device/device.hpp"
#include "device/host/loaded_kernel.hpp"

namespace hone::host {

class HostDevice;

/// Runs a plan on the calling thread, and returns when it is done. Steps that may overlap on a GPU
/// run in a shuffled order, so that a missing dependency shows.
class HostExecutable final : public Executable {
 public:
  HostExecutable(HostDevice& device, const Plan& plan, std::vector<Operand> operands,
                 const Binaries& binaries);

  void run(const Invocation& invocation, Stream stream) const override;
  double time_us(std::span<const Invocation> invocations) const override;
  std::vector<double> step_times_us(const Invocation& invocation) const override;

 private:
  std::vector<StepId> shuffled_steps() const;
  void run_step(StepId id, const Invocation& invocation) const;
  void check_gemm_bounds(const Gemm& gemm, const Invocation& invocation) const;
  /// Adds the operand or the part of the workspace that `ref` points into.
  void grant(AddressSpace& memory, Ref ref, const Invocation& invocation) const;

  HostDevice& device_;
  Plan plan_;
  std::vector<Operand> operands_;
  std::vector<const LoadedKernel*> kernels_;  ///< For each step; null for a GEMM.
};

}  // namespace hone::host
