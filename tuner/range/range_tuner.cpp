#include "tuner/range/range_tuner.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/log.hpp"
#include "runtime/selection.hpp"
#include "tuner/range/config_pool.hpp"
#include "tuner/range/portfolio.hpp"
#include "tuner/range/sampling.hpp"

namespace hone {
namespace {

constexpr double kSearchShare = 0.6;
constexpr double kCoverShare = 0.1;
// A shorter search is mostly its start.
constexpr Seconds kLeastSearch{6};
constexpr Seconds kLeastCover{1};
constexpr int kMostSearches = 10;
constexpr std::size_t kMostRangeSamples = 96;
constexpr std::size_t kMostMissesSampled = 8;

class RangeTuning {
 public:
  RangeTuning(const ShapeRange& range, const TuneOptions& options, const TuneSetup& setup)
      : range_(range),
        op_(range.op()),
        options_(options),
        setup_(setup),
        device_(describe_device(options.device)),
        key_{op_.key(), device_.key(), range.to_string()},
        sampling_(range, device_),
        places_(sampling_.landmarks()),
        cache_(options.cache),
        layers_({.cache = options.cache, .patience = std::chrono::seconds(30)}),
        kernels_(device_, &layers_),
        freshness_(freshness_for(device_, kernels_.compiler_version(), &kernels_)),
        worker_({setup.worker, range.at(places_.front()), resolve_device(options.device),
                 cache_.path(), options.timeout, [this] { report(); }}),
        pool_(range, worker_, kernels_,
              {setup.worker, range.at(places_.front()), device_,
               std::max(options.timeout, kFirstCompileLimit), setup.compile_threads()},
              [this] { report(); }) {}

  TunedRange run(const std::optional<Range>& earlier) && {
    keep_stored_configs();
    if (earlier && setup_.only_confirms) {
      confirm(*earlier);
    } else {
      add_known_winners();
      search();
    }
    const std::vector<Miss> misses = misses_within();
    for (std::size_t at = 0; at < std::min(misses.size(), kMostMissesSampled); ++at)
      add_place(range_.sizes_of(Problem::parse(op_, misses[at].key.shape)));
    sample();
    Range range = best_range();
    cache_.transaction([&] {
      cache_.store_range(range);
      for (const Miss& miss : misses) cache_.remove_miss(miss.key);
      for (const RunId run : runs_) cache_.finish_run(run);
    });
    log_decision("{} samples; the range took {:.2f} s. In the worker: {}", range.samples.size(),
                 elapsed_since(started_).count(), worker_.ledger().to_string());
    return {cache_.range(key_).value_or(std::move(range)), trials_ + pool_.trials(), warning()};
  }

 private:
  Seconds time_until(double share) const {
    return options_.budget * share - elapsed_since(started_);
  }

  void add_place(const Config& sizes) {
    if (sampling_.is_legal(sizes) &&
        std::find(places_.begin(), places_.end(), sizes) == places_.end())
      places_.push_back(sizes);
  }

  /// Or a short run would replace a good range with a poor one.
  void keep_stored_configs() {
    for (const auto& [stored, source] : layers_.ranges(op_, device_)) {
      if (stored.key != key_ || freshness_.why_stale(op_, stored)) continue;
      for (const Range::Member& member : std::span(stored.members).subspan(1)) {
        pool_.add(member.config);
        add_place(range_.sizes_of(Problem::parse(op_, member.shape)));
      }
    }
  }

  /// Calls near these have borrowed their configs so far, and must not get slower ones.
  void add_known_winners() {
    std::set<Config> seen;
    for (const Config& landmark : sampling_.landmarks()) {
      for (const Layers::Found& found : layers_.near(range_.at(landmark), device_)) {
        const Problem problem = Problem::parse(op_, found.result.key.shape);
        // What a range lends has no time of its own.
        if (found.result.time_us == 0 || !range_.contains(problem) ||
            !seen.insert(range_.sizes_of(problem)).second ||
            freshness_.why_stale(problem, found.result))
          continue;
        const Config fallback = op_.default_config(problem, device_);
        const Config lent = borrow(op_.space(problem, device_), fallback, found.result.config);
        if (lent == fallback) continue;
        pool_.add(lent);
        add_place(range_.sizes_of(problem));
      }
    }
  }

  void search() {
    const int wanted = std::clamp(static_cast<int>(sampling_.octaves()) + 1, 2, kMostSearches);
    const double affordable = options_.budget * kSearchShare / kLeastSearch;
    const std::vector<Config> anchors =
        sampling_.anchors(static_cast<int>(std::clamp<double>(affordable, 2, wanted)));
    std::vector<std::pair<Config, Config>> winners;  // With their sizes.
    for (const Config& anchor : anchors) {
      const Seconds time = time_until(kSearchShare) / (anchors.size() - winners.size());
      if (time <= Seconds(0) && !winners.empty()) break;
      std::ranges::sort(winners, {},
                        [&](const auto& winner) { return octaves_between(anchor, winner.first); });
      std::vector<Config> leads;
      leads.reserve(winners.size());
      for (const auto& [sizes, winner] : winners) leads.push_back(winner);
      winners.emplace_back(anchor, search_at(anchor, time, std::move(leads)));
    }
  }

  void confirm(const Range& earlier) {
    for (const Range::Member& member : std::span(earlier.members).subspan(1))
      search_at(range_.sizes_of(Problem::parse(op_, member.shape)), options_.budget,
                {member.config});
  }

  /// Returns the winner.
  Config search_at(const Config& sizes, Seconds time, std::vector<Config> leads) {
    TuneOptions options = options_;
    options.budget = std::max(time, Seconds(1e-3));
    options.progress = [&](const TuneProgress& inner) {
      stage_ = fmt::format("{} {}", to_string(sizes), inner.stage);
      return !options_.progress || options_.progress(progress(inner.trials));
    };
    const Shortlist found = shortlist_problem(range_.at(sizes), options, setup_, std::move(leads));
    refuse_if(found.was_disturbed);
    trials_ += found.trials;
    runs_.push_back(found.run);
    for (const Config& config : found.configs) pool_.add(config);
    add_place(sizes);
    return found.configs.front();
  }

  /// Most called first.
  std::vector<Miss> misses_within() {
    std::vector<Miss> misses = cache_.misses();
    std::erase_if(misses, [&](const Miss& miss) {
      try {
        const bool is_ours =
            miss.key.op == key_.op || (!miss.manifest.empty() && miss.manifest == op_.manifest());
        return !is_ours || miss.key.device != key_.device ||
               !range_.contains(Problem::parse(op_, miss.key.shape));
      } catch (const Error&) {
        return true;
      }
    });
    return misses;
  }

  void sample() {
    for (const Config& sizes : places_) measure(sizes);
    if (pool_.samples().empty())
      fail(ErrorKind::tuning, "{} {}: {}", op_.name(), key_.shape, skipped_.front());
    pool_.retire_laggards();
    while (took_.size() < kMostRangeSamples) {
      const std::optional<Config> sizes =
          sampling_.next(restricted_to(choose_portfolio(pool_.samples()), pool_.samples()));
      if (!sizes) break;
      const auto nearest = std::ranges::min_element(
          took_, {}, [&](const auto& known) { return octaves_between(*sizes, known.first); });
      if (time_until(op_.is_proven() ? 1 : 1 - kCoverShare) < nearest->second) break;
      measure(*sizes);
    }
  }

  void measure(const Config& sizes) {
    stage_ = "timing at " + to_string(sizes);
    const Clock::time_point began = Clock::now();
    bool is_busy = false;
    try {
      pool_.measure(sizes);
      is_busy = setup_.is_busy ? setup_.is_busy() : worker_.is_device_busy();
    } catch (const Error& error) {
      if (!is_about_the_input(error)) throw;
      skipped_.push_back(
          fmt::format("nothing could be checked at {}: {}", to_string(sizes), error.what()));
    }
    refuse_if(is_busy);
    took_[sizes] = elapsed_since(began);
  }

  void refuse_if(bool is_busy) const {
    if (!is_busy) return;
    fail(ErrorKind::tuning,
         "{} {}: the GPU is busy with another process, so the times are unsound and the range was "
         "not stored. Tune again when it is idle",
         op_.name(), key_.shape);
  }

  /// Chooses again whenever a chosen config fails between the samples.
  std::vector<std::size_t> covered_portfolio() {
    stage_ = "other shapes";
    while (true) {
      std::vector<std::size_t> portfolio = choose_portfolio(pool_.samples());
      std::vector<std::size_t> open;
      std::ranges::copy_if(portfolio, std::back_inserter(open), [&](std::size_t config) {
        return config > 0 && !op_.is_proven() && !coverage_.contains(config);
      });
      if (open.empty()) return portfolio;
      if (auto covered =
              pool_.cover(open.front(), std::max(time_until(1) / open.size(), kLeastCover)))
        coverage_[open.front()] = std::move(*covered);
    }
  }

  Range best_range() {
    const std::vector<std::size_t> portfolio = covered_portfolio();
    Range range{key_, {}, restricted_to(portfolio, pool_.samples()), op_.manifest()};
    if (range.samples.empty())
      fail(ErrorKind::tuning, "{} {}: no config passed at every size. {}", op_.name(), key_.shape,
           warning());
    std::ranges::sort(range.samples, {}, &RangeSample::sizes);
    coverage_[0].wrong_default = pool_.wrong_default();
    for (const std::size_t config : portfolio) {
      const Problem home = pool_.home_of(config);
      const Config lent = pool_.lent_to(home, config).value();
      range.members.push_back({lent, home.to_string(), freshness_.provenance(home, lent),
                               freshness_.code(home, lent),
                               op_.is_proven() ? std::nullopt : std::optional(coverage_[config])});
    }
    return range;
  }

  std::string warning() const {
    std::vector<std::string> parts;
    for (const std::vector<std::string>* news : {&pool_.failures(), &skipped_}) {
      if (news->empty()) continue;
      parts.push_back(news->front() +
                      (news->size() > 1 ? fmt::format(" (and {} more)", news->size() - 1) : ""));
    }
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  TuneProgress progress(int further_trials) const {
    return {std::min(elapsed_since(started_) / options_.budget, 1.0), stage_,
            trials_ + pool_.trials() + further_trials};
  }

  void report() const { report_progress(options_, progress(0)); }

  const ShapeRange& range_;
  const Op& op_;
  const TuneOptions& options_;
  const TuneSetup& setup_;
  Clock::time_point started_ = Clock::now();
  DeviceInfo device_;
  ResultKey key_;
  Sampling sampling_;
  std::vector<Config> places_;  ///< They are measured whatever the budget.
  Cache cache_;
  Layers layers_;
  KernelStore kernels_;
  Freshness freshness_;
  WorkerClient worker_;
  ConfigPool pool_;

  std::string stage_;
  int trials_ = 0;  ///< Of the searches.
  std::vector<RunId> runs_;
  std::map<Config, Seconds> took_;
  std::vector<std::string> skipped_;
  std::map<std::size_t, Coverage> coverage_;
};

}  // namespace

TunedRange tune_shape_range(const ShapeRange& range, const TuneOptions& options,
                            const TuneSetup& setup, const std::optional<Range>& earlier) {
  check_tune_options(options);
  if (!options.data.empty())
    reject("a range is tuned on data of the op's own, since the caller's arrays have one size");
  try {
    return RangeTuning(range, options, setup).run(earlier);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::interrupted) throw;
    fail(ErrorKind::interrupted,
         "interrupted before the range was stored. The cache keeps its trials and binaries, and "
         "the next tuning resumes from them");
  }
}

}  // namespace hone
