#pragma once

#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "hone/error.hpp"
#include "system/thread_pool.hpp"
#include "tuner/workbench.hpp"

namespace hone {

/// The trials of one tuning. Every change goes to the cache at once, but on a thread of its own, so
/// that the device does not wait for the disk.
class TrialBook {
 public:
  static constexpr double kFailed = std::numeric_limits<double>::infinity();

  /// It starts with the trials of an interrupted tuning, if that had the same provenance.
  TrialBook(Cache& cache, const ResultKey& key, const Provenance& provenance);
  ~TrialBook();
  TrialBook(const TrialBook&) = delete;
  TrialBook& operator=(const TrialBook&) = delete;

  /// After this no later tuning resumes it.
  void close();
  /// Waits until all is in the cache. Throws if a write has failed.
  void flush();

  /// Returns its position.
  int add(Trial trial);
  /// Adds a trial that is not run, since its code is that of `original`. It shares that one's fate.
  int add_duplicate(Trial trial, int original);
  bool is_duplicate(int position) const { return originals_.contains(position); }
  /// Takes note of what a hard check showed.
  void amend(int position, const Verdict& verdict);
  void amend(int position, const Error& failure);

  RunId run() const { return run_; }
  const std::vector<Trial>& trials() const { return trials_; }
  const Trial& operator[](int position) const { return trials_[position]; }
  int size() const { return static_cast<int>(trials_.size()); }
  std::optional<int> find(const Config& config) const;

  /// The time of one stage, or of the whole if the plan has no such stage. kFailed unless it is ok.
  double cost(int position, const std::string& stage) const;
  double best_cost(const std::string& stage) const;

 private:
  void store(int position);
  void store_amended(int position);
  void finish_oldest_write();

  Cache& cache_;
  RunId run_ = 0;
  std::vector<Trial> trials_;
  std::map<Config, int> positions_;
  std::map<int, int> originals_;  ///< Of the duplicates.
  std::deque<std::future<void>> writes_;
  ThreadPool writer_{1};
};

void apply_verdict(Trial& trial, const Verdict& verdict);
/// Rethrows a failure that is not the candidate's own doing.
void apply_failure(Trial& trial, const Error& failure);

}  // namespace hone
