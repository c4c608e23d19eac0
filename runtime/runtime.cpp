#include "runtime/runtime.hpp"

namespace hone {

Runtime::Runtime(DeviceId device, const std::filesystem::path& cache,
                 std::chrono::milliseconds patience)
    : device_id_(resolve_device(device)),
      device_(open_device(device_id_)),
      cache_(cache, patience),
      kernels_(device_->info(), &optional_cache_) {}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem) {
  if (auto routine = routines_.find(problem)) return routine;
  return routines_.insert(problem, make_routine(problem, choose(problem)));
}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem, const Config& pinned) {
  const Op& op = problem.op();
  const DeviceInfo& info = device_->info();
  Config config = op.space(problem, info).complete(pinned, op.default_config(problem, info));
  return make_routine(problem, {std::move(config), Origin::pinned, ""});
}

Choice Runtime::choose(const Problem& problem) {
  return choose_config(problem, device_->info(), optional_cache_, [&](const Result& result) {
    const Provenance today = provenance(problem, result.config);
    // With no compiler, the binaries that were tuned are the only ones that there can be.
    if (!kernels_.compiler().version()) return result.provenance.sources == today.sources;
    return result.provenance == today;
  });
}

Provenance Runtime::provenance(const Problem& problem, const Config& config) {
  const DeviceInfo& info = device_->info();
  return provenance_of(problem.op().plan(problem, config, info), info, kernels_.compiler(),
                       [&] { return device_->gemm_library(); });
}

std::unique_ptr<Executable> Runtime::bind(const Plan& plan, const std::vector<Operand>& operands) {
  return device_->bind(plan, operands, kernels_.get_all(plan.kernels()));
}

std::shared_ptr<const Routine> Runtime::make_routine(const Problem& problem, Choice choice) {
  const Plan plan = problem.op().plan(problem, choice.config, device_->info());
  return std::make_shared<const Routine>(device_, problem, std::move(choice), plan,
                                         kernels_.get_all(plan.kernels()));
}

}  // namespace hone
