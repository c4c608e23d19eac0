#include "runtime/runtime.hpp"

#include "runtime/log.hpp"

namespace hone {

Runtime::Runtime(DeviceId device, const LayerOptions& options)
    : maker_(std::make_shared<RoutineMaker>(resolve_device(device), options)),
      records_misses_(options.records_misses && !options.frozen),
      freshness_(freshness_for(maker_->device().info(), kernels().compiler_version(), &kernels())) {
}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem) {
  if (auto routine = routines_.find(problem)) return routine;
  problem.op().validate(problem);
  const std::shared_ptr<Routine> routine = make_routine(problem);
  if (records_misses_ && !is_tuned(routine->choice().origin)) {
    routine->count_calls_in(
        note_miss(maker_->layers().own_path(),
                  {result_key(problem, device().info()), problem.op().manifest()}));
  }
  return routines_.insert(problem, routine);
}

std::shared_ptr<const Routine> Runtime::prepare(const Problem& problem, const Config& pinned) {
  const Op& op = problem.op();
  const DeviceInfo& info = device().info();
  Config config = op.space(problem, info).complete(pinned, op.default_config(problem, info));
  return maker_->make(problem, {std::move(config), Origin::pinned, ""});
}

Decision Runtime::decide(const Problem& problem) {
  Decision decision = choose_config(problem, maker_->layers(), freshness_, &kernels());
  for (const std::string& reason : decision.reasons) log_decision("{}", reason);
  return decision;
}

std::unique_ptr<Executable> Runtime::bind(const Plan& plan, const std::vector<Operand>& operands) {
  return device().bind(plan, operands, kernels().get_all(plan.kernels()));
}

std::shared_ptr<Routine> Runtime::make_routine(const Problem& problem) {
  const Decision decision = decide(problem);
  try {
    return maker_->make(problem, decision.choice, decision.wrong_defaults,
                        decision.covered_scalars);
  } catch (const Error& error) {
    // A cooperative kernel is compiled for one number of SMs, which a frozen cache may lack.
    const Choice fallback{problem.op().default_config(problem, device().info().in_part())};
    if (decision.choice.config == fallback.config || error.kind() == ErrorKind::fault ||
        decision.wrong_defaults.contains(fallback.config))
      throw;
    log_decision("that config gives way to the default: {}", error.what());
    return maker_->make(problem, fallback);
  }
}

}  // namespace hone
