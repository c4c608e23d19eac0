#include "runtime/runtime.hpp"

#include "core/fail.hpp"
#include "runtime/log.hpp"

namespace hone {

Runtime::Runtime(DeviceId device, const LayerOptions& options)
    : device_id_(resolve_device(device)),
      device_(open_device(device_id_)),
      layers_(options),
      records_misses_(options.records_misses && !options.frozen),
      kernels_(device_->info(), &layers_),
      freshness_(freshness_for(device_->info(), kernels_.compiler_version())) {}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem) {
  if (auto routine = routines_.find(problem)) return routine;
  problem.op().validate(problem);
  const std::shared_ptr<Routine> routine = make_routine(problem, choose(problem));
  if (records_misses_ && routine->choice().origin != Origin::tuned) {
    routine->count_calls_in(note_miss(
        layers_.own_path(), {result_key(problem, device_->info()), problem.op().manifest()}));
  }
  return routines_.insert(problem, routine);
}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem, const Config& pinned) {
  const Op& op = problem.op();
  const DeviceInfo& info = device_->info();
  Config config = op.space(problem, info).complete(pinned, op.default_config(problem, info));
  return make_routine(problem, {std::move(config), Origin::pinned, ""});
}

Choice Runtime::choose(const Problem& problem) {
  Decision decision = choose_config(problem, layers_, freshness_, &kernels_);
  for (const std::string& reason : decision.reasons) log_decision("{}", reason);
  return std::move(decision.choice);
}

std::unique_ptr<Executable> Runtime::bind(const Plan& plan, const std::vector<Operand>& operands) {
  return device_->bind(plan, operands, kernels_.get_all(plan.kernels()));
}

std::shared_ptr<Routine> Runtime::make_routine(const Problem& problem, Choice choice) {
  if (is_logging()) {
    log_decision("{} {} on {} runs with the {} config {}{}", problem.op().name(),
                 problem.to_string(), to_string(device_id_), to_string(choice.origin),
                 to_string(choice.config), choice.source.empty() ? "" : " (" + choice.source + ")");
  }
  const Plan plan = problem.op().plan(problem, choice.config, device_->info());
  if (layers_.is_frozen() && !kernels_.has_all(plan.kernels())) {
    const Op& op = problem.op();
    fail(ErrorKind::unavailable,
         "hone is frozen, and no cache has this call's kernels. Fill one with `hone compile {} "
         "--shape {} --arch {}`",
         op.manifest().empty() ? op.name() : op.manifest(), problem.to_string(),
         device_->info().target());
  }
  return std::make_shared<Routine>(device_, problem, std::move(choice), plan,
                                   kernels_.get_all(plan.kernels()));
}

}  // namespace hone
