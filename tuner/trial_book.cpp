#include "tuner/trial_book.hpp"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

void copy_outcome(Trial& duplicate, const Trial& original) {
  duplicate.status = original.status;
  duplicate.time_us = original.time_us;
  duplicate.error = original.error;
  duplicate.spread = original.spread;
  duplicate.stages_us = original.stages_us;
  duplicate.message =
      original.status == TrialStatus::ok
          ? "not run, since it has the machine code of " + to_string(original.config)
          : original.message;
}

}  // namespace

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
      cache.store_trial(run_, size(), trial);
      positions_.emplace(trial.config, size());
      trials_.push_back(std::move(trial));
    }
  });
}

TrialBook::~TrialBook() {
  if (!writes_.empty()) writes_.back().wait();
}

void TrialBook::finish_oldest_write() {
  std::future<void> write = std::move(writes_.front());
  writes_.pop_front();
  write.get();
}

void TrialBook::store(int position) {
  // This bounds what a kill can lose, and how long a failed write goes unnoticed.
  constexpr std::size_t kMostUnwritten = 4;
  while (writes_.size() >= kMostUnwritten) finish_oldest_write();
  writes_.push_back(writer_.submit(
      [this, position, trial = trials_[position]] { cache_.store_trial(run_, position, trial); }));
}

void TrialBook::flush() {
  while (!writes_.empty()) finish_oldest_write();
}

void TrialBook::close() {
  flush();
  cache_.finish_run(run_);
}

int TrialBook::add(Trial trial) {
  positions_.emplace(trial.config, size());
  trials_.push_back(std::move(trial));
  store(size() - 1);
  return size() - 1;
}

int TrialBook::add_duplicate(Trial trial, int original) {
  copy_outcome(trial, trials_[original]);
  originals_[size()] = original;
  return add(std::move(trial));
}

void TrialBook::amend(int position, const Verdict& verdict) {
  const Trial before = trials_[position];
  apply_verdict(trials_[position], verdict);
  // Most checks change nothing, and each write waits for the disk.
  if (!verdict.passed() || trials_[position].error != before.error) store_amended(position);
}

void TrialBook::amend(int position, const Error& failure) {
  apply_failure(trials_[position], failure);
  store_amended(position);
}

void TrialBook::store_amended(int position) {
  store(position);
  for (const auto& [duplicate, original] : originals_) {
    if (original != position) continue;
    copy_outcome(trials_[duplicate], trials_[position]);
    store(duplicate);
  }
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

double TrialBook::best_cost(const std::string& stage) const {
  double best = kFailed;
  for (int position = 0; position < size(); ++position)
    best = std::min(best, cost(position, stage));
  return best;
}

}  // namespace hone
