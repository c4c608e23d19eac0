#include "tuner/evaluator.hpp"

#include "core/hash.hpp"
#include "runtime/code_digest.hpp"

namespace hone {

std::optional<CompileQueue::Compiled> Evaluator::next_compiled(bool is_in_order) {
  setup_.poll();
  const TimeLedger::Entry entry = setup_.ledger.spend_on("waiting for compiles");
  return is_in_order ? setup_.queue.pop(kCompileWait) : setup_.queue.pop_any(kCompileWait);
}

std::vector<int> Evaluator::evaluate_queued(const std::string& stage) {
  std::vector<int> positions;
  while (setup_.queue.size() > 0) {
    if (const auto compiled = next_compiled(true)) {
      const std::optional<int> known = setup_.book.find(compiled->config);
      positions.push_back(known ? *known : evaluate(*compiled, stage, false));
    }
  }
  return positions;
}

/// The same for two configs only if the device would do just the same for them.
std::string Evaluator::code_of(const Config& config) {
  const TimeLedger::Entry entry = setup_.ledger.spend_on("comparing code");
  const Op& op = setup_.problem.op();
  const Plan plan = op.plan(setup_.problem, config, setup_.device);
  std::string code =
      fmt::format("{} {}", code_digest(plan, setup_.kernels), plan.workspace_bytes());
  // That leaves out the initial values of variables, which a user's parameter may set.
  if (!op.is_proven()) {
    for (const auto& binary : setup_.kernels.get_all(plan.kernels())) code += digest(binary->image);
  }
  return code;
}

int Evaluator::evaluate(const CompileQueue::Compiled& candidate, const std::string& stage,
                        bool may_be_duplicate) {
  TrialBook& book = setup_.book;
  Trial trial{
      .config = candidate.config, .stage = stage, .compile_seconds = candidate.took.count()};
  if (candidate.failure) {
    apply_failure(trial, *candidate.failure);
    return book.add(std::move(trial));
  }
  const auto [same, is_new] = first_with_code_.try_emplace(code_of(trial.config), book.size());
  if (may_be_duplicate && !is_new && book[same->second].status == TrialStatus::ok) {
    ++duplicates_;
    return book.add_duplicate(std::move(trial), same->second);
  }
  setup_.worker.load(0);
  try {
    Evaluation evaluation = setup_.worker.evaluate(trial.config, stage, book.best_cost(stage));
    trial.time_us = evaluation.time_us;
    trial.spread = evaluation.spread;
    trial.stages_us = std::move(evaluation.stages_us);
    apply_verdict(trial, evaluation.verdict);
  } catch (const Error& failure) {
    apply_failure(trial, failure);
  }
  const TimeLedger::Entry entry = setup_.ledger.spend_on("storing trials");
  return book.add(std::move(trial));
}

}  // namespace hone
