#include "runtime/routine_maker.hpp"

#include "core/fail.hpp"
#include "core/problem_with_scalars.hpp"
#include "runtime/log.hpp"

namespace hone {

std::shared_ptr<Routine> RoutineMaker::make(const Problem& problem, const Choice& choice,
                                            const WrongDefaults& wrong,
                                            const std::optional<Coverage::Intervals>& covered) {
  std::shared_ptr<Routine> routine = bind(problem, choice, wrong);
  const auto choose =
      [self = shared_from_this(), problem, choice, wrong,
       made = std::map<Config, std::shared_ptr<const Routine>>{{choice.config, nullptr}}](
          const Config& scalars, bool is_covered) mutable {
        const Config config = self->config_for(problem, choice, scalars, is_covered);
        if (!made.contains(config)) {
          log_decision("{} is not known to be right with this call's scalars",
                       to_string(choice.config));
          made.emplace(config, self->bind(problem, {config, Origin::fallback, ""}, wrong));
        }
        return made.at(config);
      };
  auto scalars = std::make_unique<const ScalarSwitch>(routine->operands(), covered, choose);
  if (scalars->is_needed()) routine->switch_on_scalars(std::move(scalars));
  return routine;
}

Config RoutineMaker::config_for(const Problem& problem, const Choice& choice, const Config& scalars,
                                bool is_covered) const {
  const ProblemWithScalars called(problem, scalars);
  const DeviceInfo& info = device_->info();
  const std::optional<std::string> violation = called.space(info).violation(choice.config);
  if (violation && choice.origin == Origin::pinned)
    reject("the pinned config is not valid with {}: {}", to_string(scalars), *violation);
  const bool stays = is_covered && !violation && choice.origin != Origin::fallback;
  return stays ? choice.config : called.default_config(info);
}

std::shared_ptr<Routine> RoutineMaker::bind(const Problem& problem, const Choice& choice,
                                            const WrongDefaults& wrong) {
  const Op& op = problem.op();
  if (choice.origin == Origin::fallback && wrong.contains(choice.config)) {
    fail(ErrorKind::tuning,
         "{} {}: no config has been checked for this shape and these scalars, and the default one, "
         "{}, was wrong at {}. "
         "Tune this call, pin a config, or list first the values of one that is right everywhere",
         op.name(), problem.to_string(), to_string(choice.config), wrong.at(choice.config));
  }
  if (is_logging()) {
    log_decision("{} {} on {} runs with the {} config {}{}", op.name(), problem.to_string(),
                 to_string(id_), to_string(choice.origin), to_string(choice.config),
                 choice.source.empty() ? "" : " (" + choice.source + ")");
  }
  const Plan plan = op.plan(problem, choice.config, device_->info());
  if (layers_.is_frozen() && !kernels_.has_all(plan.kernels())) {
    fail(ErrorKind::unavailable,
         "hone is frozen, and no cache has this call's kernels. Fill one with `hone compile {} "
         "--shape {} --arch {}{}`",
         op.manifest().empty() ? op.name() : op.manifest(), problem.to_string(),
         device_->info().target(),
         choice.config == op.default_config(problem, device_->info())
             ? ""
             : " --config " + to_string(choice.config));
  }
  auto routine =
      std::make_shared<Routine>(device_, problem, choice, plan, kernels_.get_all(plan.kernels()));
  if (plan.is_cooperative()) {
    routine->in_part_run([self = shared_from_this(), problem] {
      return self->bind(
          problem, {problem.op().default_config(problem, self->device_->info().in_part())}, {});
    });
  }
  return routine;
}

}  // namespace hone
