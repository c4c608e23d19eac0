#pragma once

#include "tuner/compile_queue.hpp"
#include "tuner/time_ledger.hpp"
#include "tuner/trial_book.hpp"

namespace hone {

/// Turns the candidates of a compile queue into trials: each is checked once, and timed.
class Evaluator {
 public:
  struct Setup {
    const Problem& problem;
    const DeviceInfo& device;
    KernelStore& kernels;
    CompileQueue& queue;
    WorkerClient& worker;
    TrialBook& book;
    TimeLedger& ledger;
    std::function<void()> poll;  ///< Called several times a second.
  };

  explicit Evaluator(Setup setup) : setup_(std::move(setup)) {}

  const Setup& setup() const { return setup_; }

  /// Nothing if no candidate is ready soon.
  std::optional<CompileQueue::Compiled> next_compiled(bool is_in_order);

  /// Returns the position of its trial. If it has the code of an earlier trial that passed, it is
  /// not run.
  int evaluate(const CompileQueue::Compiled& candidate, const std::string& stage) {
    return evaluate(candidate, stage, true);
  }

  /// Empties the queue, and returns the positions in order. Each config that has no trial is run.
  std::vector<int> evaluate_queued(const std::string& stage);

  int duplicates() const { return duplicates_; }

 private:
  int evaluate(const CompileQueue::Compiled& candidate, const std::string& stage,
               bool may_be_duplicate);
  std::string code_of(const Config& config);

  Setup setup_;
  std::map<std::string, int> first_with_code_;
  int duplicates_ = 0;
};

}  // namespace hone
