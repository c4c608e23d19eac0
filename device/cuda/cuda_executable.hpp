#pragma once

#include <variant>
#include <vector>

#include "device/cuda/bound_gemm.hpp"
#include "device/cuda/bound_launch.hpp"
#include "device/cuda/bound_library_call.hpp"
#include "device/cuda/graph.hpp"

namespace hone::cuda {

class CudaDevice;

/// A short plan is launched step by step. A long one, or one with branches, replays as a graph,
/// except under the caller's own capture, which then records the steps and their branches.
class CudaExecutable final : public Executable {
 public:
  CudaExecutable(CudaDevice& device, const Plan& plan, const std::vector<Operand>& operands,
                 const Binaries& binaries);

  void run(const Invocation& invocation, Stream stream) const override;
  double time_us(std::span<const Invocation> invocations) const override;
  std::vector<double> step_times_us(const Invocation& invocation) const override;
  void with_bare_launch(
      const Invocation& invocation,
      const std::function<void(const std::function<void()>&)>& use) const override;

 private:
  struct BoundStep {
    std::variant<BoundLaunch, BoundGemm, BoundLibraryCall> work;
    std::vector<StepId> after;
  };
  struct StepRange {
    StepId first;
    StepId end;
  };

  void choose_graph_steps(const Plan& plan, const std::vector<Operand>& operands);
  void enqueue(const Invocation& invocation, CUstream stream) const;
  void enqueue_in_order(StepRange range, const Invocation& invocation, CUstream stream) const;
  void capture(StepRange range, const Invocation& invocation, CUstream stream) const;
  StepRange all_steps() const { return {0, static_cast<StepId>(steps_.size())}; }

  CudaDevice& device_;
  std::vector<BoundStep> steps_;
  i64 workspace_bytes_;
  bool has_branches_;
  StepRange graph_steps_{0, 0};
  std::vector<std::size_t> graph_operands_;  ///< Those whose addresses a graph may hold.
  mutable GraphSet graphs_;
};

}  // namespace hone::cuda
