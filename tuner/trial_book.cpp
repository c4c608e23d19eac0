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

int TrialBook::add(Trial trial, StageTimes stages_us) {
  cache_.store_trial(run_, size(), trial);
  trials_.push_back(std::move(trial));
  stages_us_.push_back(std::move(stages_us));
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
  for (int position = 0; position < size(); ++position) {
    if (trials_[position].config == config) return position;
  }
  return std::nullopt;
}

double TrialBook::cost(int position, const std::string& stage) const {
  const std::optional<double> total = trials_[position].time_us;
  if (!total) return kFailed;
  const auto found = stages_us_[position].find(stage);
  return stage.empty() || found == stages_us_[position].end() ? *total : found->second;
}

double TrialBook::best_time_us() const {
  double best = kFailed;
  for (const Trial& trial : trials_) best = std::min(best, trial.time_us.value_or(kFailed));
  return best;
}

}  // namespace hone
