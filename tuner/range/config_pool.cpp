#include "tuner/range/config_pool.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/log.hpp"
#include "runtime/selection.hpp"
#include "tuner/survey.hpp"

namespace hone {
namespace {

// Those within this of the best are raced, and are worth measuring at further samples.
constexpr double kContending = 1.1;
constexpr Seconds kSampleRace{0.08};
constexpr int kProbesEachWay = 2;
constexpr int kMostProbeSteps = 1024;

/// Nanoseconds are beyond the clock, and further digits would only swell an export.
double rounded_us(double us) { return std::max(std::round(us * 1000), 1.0) / 1000; }

}  // namespace

ConfigPool::ConfigPool(const ShapeRange& range, WorkerClient& worker, KernelStore& kernels,
                       CompileQueue::Setup compiles, std::function<void()> poll)
    : range_(range),
      worker_(worker),
      kernels_(kernels),
      compiles_(std::move(compiles)),
      poll_(std::move(poll)) {}

void ConfigPool::add(const Config& config) {
  if (std::find(configs_.begin(), configs_.end(), config) == configs_.end())
    configs_.push_back(config);
}

std::optional<Config> ConfigPool::lent_to(const Problem& problem, std::size_t config) const {
  const Space space = problem.op().space(problem, compiles_.device);
  Config lent =
      borrow(space, problem.op().default_config(problem, compiles_.device), configs_[config]);
  return space.contains(lent) ? std::optional(std::move(lent)) : std::nullopt;
}

ConfigPool::Lanes ConfigPool::compiled_lanes(const Problem& problem) {
  Lanes lanes;
  for (std::size_t config = 0; config < configs_.size(); ++config) {
    if (const auto lent = out_.contains(config) ? std::nullopt : lent_to(problem, config))
      lanes[*lent].push_back(config);
  }
  // A plan may use other kernels at another size.
  compiles_.problem = problem;
  CompileQueue queue(kernels_, compiles_);
  for (const auto& [lent, configs] : lanes) queue.push(lent);
  while (queue.size() > 0) {
    poll_();
    const auto compiled = queue.pop(kCompileWait);
    if (!compiled || !compiled->failure) continue;
    if (!is_about_the_input(*compiled->failure)) throw Error(*compiled->failure);
    lanes.erase(compiled->config);
  }
  return lanes;
}

std::map<Config, double> ConfigPool::time_lanes(const Problem& problem, const Lanes& lanes) {
  std::map<Config, double> times;
  double best = std::numeric_limits<double>::infinity();
  for (const auto& [lent, configs] : lanes) {
    poll_();
    worker_.load(0);
    ++trials_;
    try {
      const Evaluation evaluation = worker_.evaluate(lent, "", best);
      if (evaluation.verdict.passed()) {
        best = std::min(best, times[lent] = evaluation.time_us);
      } else {
        put_out(configs, problem, evaluation.verdict.problem);
      }
    } catch (const Error& error) {
      if (!is_about_the_input(error)) throw;
      // A refusal is safe: a call that meets it runs the default.
      if (error.kind() != ErrorKind::launch && error.kind() != ErrorKind::out_of_memory)
        put_out(configs, problem, error.what());
    }
  }
  std::vector<Config> field;
  for (const auto& [lent, us] : times) {
    if (us < kContending * best) field.push_back(lent);
  }
  if (field.size() < 2) return times;
  worker_.load(0);
  try {
    const RaceTimes raced = worker_.race(field, kSampleRace);
    for (std::size_t lane = 0; lane < field.size(); ++lane)
      times[field[lane]] = median(raced[lane]);
  } catch (const Error& error) {
    if (!is_about_the_input(error)) throw;
    // It cannot be pinned on one config, so none is trusted.
    for (const Config& lent : field)
      put_out(lanes.at(lent), problem, fmt::format("in a race: {}", error.what()));
  }
  return times;
}

void ConfigPool::measure(const Config& sizes) {
  const Problem problem = range_.at(sizes);
  const Lanes lanes = compiled_lanes(problem);
  worker_.move_to(problem);
  RangeSample sample{sizes, std::vector<std::optional<double>>(configs_.size())};
  for (const auto& [lent, us] : time_lanes(problem, lanes)) {
    for (const std::size_t config : lanes.at(lent)) {
      if (!out_.contains(config)) sample.times_us[config] = rounded_us(us);
    }
  }
  samples_.push_back(std::move(sample));
}

void ConfigPool::put_out(const std::vector<std::size_t>& configs, const Problem& problem,
                         const std::string& why) {
  failures_.push_back(fmt::format(
      "{} fails at {}: {}",
      configs.front() == 0 ? "the default config" : to_string(configs_[configs.front()]),
      problem.to_string(), why));
  log_decision("{}", failures_.back());
  if (configs.front() == 0 && !wrong_default_) wrong_default_ = lent_to(problem, 0);
  for (const std::size_t config : configs) {
    if (config == 0) continue;
    out_.insert(config);
    for (RangeSample& sample : samples_) sample.times_us[config].reset();
  }
}

void ConfigPool::retire_laggards() {
  for (std::size_t config = 1; config < configs_.size(); ++config) {
    const auto contends = [&](const RangeSample& sample) {
      const std::optional<double> time = sample.times_us[config];
      return time && *time < kContending * *sample.times_us[ranking_at(sample).front()];
    };
    if (std::ranges::any_of(samples_, contends)) continue;
    out_.insert(config);
    for (RangeSample& sample : samples_) sample.times_us[config].reset();
  }
}

Problem ConfigPool::home_of(std::size_t config) const {
  std::multimap<i64, Problem> by_size;
  std::multimap<i64, Problem> unchanged;
  for (const RangeSample& sample : samples_) {
    const Problem problem = range_.at(sample.sizes);
    if (config > 0 && !sample.times_us[config]) continue;
    by_size.emplace(operand_bytes(problem), problem);
    if (lent_to(problem, config) == configs_[config])
      unchanged.emplace(operand_bytes(problem), problem);
  }
  // Where a parameter has no effect it is reset, and the range would store that value.
  if (!unchanged.empty()) by_size = std::move(unchanged);
  return std::next(by_size.begin(), std::ssize(by_size) / 2)->second;
}

/// The next sizes on each side of its home at which it is valid. Under a constraint, the samples
/// that it passed may all have been better aligned than these.
std::vector<Problem> ConfigPool::probes_for(std::size_t config) const {
  const Config home = range_.sizes_of(home_of(config));
  std::vector<Problem> probes;
  for (const ShapeRange::Axis& axis : range_.axes()) {
    for (const i64 stride : {-axis.multiple_of, axis.multiple_of}) {
      Config sizes = home;
      i64& size = std::get<i64>(sizes.at(axis.field));
      for (int step = 0, found = 0; step < kMostProbeSteps && found < kProbesEachWay; ++step) {
        size += stride;
        if (size < axis.low || size > axis.high) break;
        try {
          if (const Problem problem = range_.at(sizes); lent_to(problem, config)) {
            probes.push_back(problem);
            ++found;
          }
        } catch (const Error&) {
          continue;  // The op does not take this size.
        }
      }
    }
  }
  return probes;
}

std::optional<Coverage> ConfigPool::cover(std::size_t config, Seconds time) {
  const Problem home = home_of(config);
  worker_.move_to(home);
  const VerifyAt verify = [&](const Problem& problem, const Config& scalars, const Config& lent) {
    poll_();
    std::optional<Verdict> verdict = range_.contains(problem) && !out_.contains(config)
                                         ? worker_.verify_at(problem, scalars, lent)
                                         : std::nullopt;
    if (verdict && !verdict->passed() && scalars.empty())
      put_out({config}, problem, verdict->problem);
    return verdict;
  };
  for (const Problem& probe : probes_for(config)) verify(probe, {}, *lent_to(probe, config));
  Coverage coverage{
      .scalars = survey(home, *lent_to(home, config), compiles_.device, verify, time).scalars};
  if (out_.contains(config)) return std::nullopt;
  for (const RangeSample& sample : samples_) {
    if (!sample.times_us[config]) continue;
    const Problem problem = range_.at(sample.sizes);
    coverage.most_bytes = std::max(coverage.most_bytes, operand_bytes(problem));
    for (const Field& field : problem.op().fields()) {
      if (problem[field.name] == home[field.name]) continue;
      const auto size = static_cast<double>(problem[field.name]);
      const auto own = static_cast<double>(home[field.name]);
      auto& [low, high] =
          coverage.fields.try_emplace(field.name, Coverage::Interval{own, own}).first->second;
      low = std::min(low, size);
      high = std::max(high, size);
    }
  }
  return coverage;
}

}  // namespace hone
