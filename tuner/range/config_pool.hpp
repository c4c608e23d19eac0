#pragma once

#include <set>

#include "cache/range.hpp"
#include "core/shape_range.hpp"
#include "tuner/compile_queue.hpp"

namespace hone {

/// The configs that compete for a range, with their times at its samples. Config 0 is the op's
/// default. Another that fails a check at any size is out at every size.
class ConfigPool {
 public:
  /// The problem in `compiles` does not count.
  ConfigPool(const ShapeRange& range, WorkerClient& worker, KernelStore& kernels,
             CompileQueue::Setup compiles, std::function<void()> poll);

  /// It must have passed the op's hard checks somewhere. Configs come before samples.
  void add(const Config& config);

  /// Checks and times the configs at one more place. Throws if the test data cannot be made there.
  void measure(const Config& sizes);
  /// Stops measuring those that have been near the best nowhere.
  void retire_laggards();

  /// For an op that is not proven: checks a config between the samples and with other scalars, and
  /// returns where it may run. Nothing if that puts it out.
  std::optional<Coverage> cover(std::size_t config, Seconds time);

  const std::vector<RangeSample>& samples() const { return samples_; }
  /// The middle one of the samples at which it runs, with all its values if there are such.
  Problem home_of(std::size_t config) const;
  /// What dispatch would make of it for a problem. Nothing if that is not valid.
  std::optional<Config> lent_to(const Problem& problem, std::size_t config) const;

  /// Of the default config, and of the others that were put out.
  const std::vector<std::string>& failures() const { return failures_; }
  /// The default config at the first sample where it failed.
  const std::optional<Config>& wrong_default() const { return wrong_default_; }
  int trials() const { return trials_; }

 private:
  /// The distinct configs that the pool comes to for one problem, with the pool's indices of each.
  using Lanes = std::map<Config, std::vector<std::size_t>>;

  Lanes compiled_lanes(const Problem& problem);
  std::map<Config, double> time_lanes(const Problem& problem, const Lanes& lanes);
  void put_out(const std::vector<std::size_t>& configs, const Problem& problem,
               const std::string& why);
  std::vector<Problem> probes_for(std::size_t config) const;

  const ShapeRange& range_;
  WorkerClient& worker_;
  KernelStore& kernels_;
  CompileQueue::Setup compiles_;
  std::function<void()> poll_;
  std::vector<Config> configs_ = {{}};
  std::set<std::size_t> out_;
  std::vector<RangeSample> samples_;
  std::vector<std::string> failures_;
  std::optional<Config> wrong_default_;
  int trials_ = 0;
};

}  // namespace hone
