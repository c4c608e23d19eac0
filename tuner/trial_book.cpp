#include "tuner/trial_book.hpp"

#include <algorithm>
#include <cmath>

namespace hone {

void apply_verdict(Trial& trial, const Verdict& verdict) {
  if (std::isfinite(verdict.error)) trial.error = std::max(trial.error.value_or(0), verdict.error);
  if (verdict.passed()) return;
  trial.status = TrialStatus::wrong;
  trial.time_us.reset();
  trial.message = verdict.problem;
}

void apply_failure(Trial& trial, const Error& failure) {
  switch (failure.kind()) {
    case ErrorKind::compile: trial.status = TrialStatus::compile_error; break;
    case ErrorKind::launch:
    case ErrorKind::out_of_memory: trial.status = TrialStatus::launch_error; break;
    case ErrorKind::fault: trial.status = TrialStatus::crashed; break;
    case ErrorKind::timeout: trial.status = TrialStatus::timeout; break;
    default: throw Error(failure);
  }
  trial.time_us.reset();
  trial.message = failure.what();
}

TrialBook::TrialBook(Cache& cache, const ResultKey& key, const Provenance& provenance)
    : cache_(cache) {
  cache.transaction([&] {
    const std::optional<RunId> earlier = cache.unfinished_run(key, provenance);
    run_ = cache.start_run(key, provenance);
    // Into a run of its own, since the earlier one may not be dead.
    for (Trial& trial : earlier ? cache.trials(*earlier) : std::vector<Trial>()) {
      trial.is_resumed = true;
      add(std::move(trial));
    }
  });
}

int TrialBook::add(Trial trial) {
  cache_.store_trial(run_, size(), trial);
  positions_.emplace(trial.config, size());
  trials_.push_back(std::move(trial));
  return size() - 1;
}

void TrialBook::amend(int position, const Verdict& verdict) {
  apply_verdict(trials_[position], verdict);
  cache_.store_trial(run_, position, trials_[position]);
}

void TrialBook::amend(int position, const Error& failure) {
  apply_failure(trials_[position], failure);
  cache_.store_trial(run_, position, trials_[position]);
}

std::optional<int> TrialBook::find(const Config& config) const {
  const auto found = positions_.find(config);
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

double TrialBook::cost(int position, const std::string& stage) const {
  const Trial& trial = trials_[position];
  if (!trial.time_us) return kFailed;
  const auto found = trial.stages_us.find(stage);
  return stage.empty() || found == trial.stages_us.end() ? *trial.time_us : found->second;
}

double TrialBook::best_time_us() const {
  double best = kFailed;
  for (const Trial& trial : trials_) best = std::min(best, trial.time_us.value_or(kFailed));
  return best;
}

}  // namespace hone
