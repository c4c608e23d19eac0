#include "tuner/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "tuner/compile_queue.hpp"
#include "tuner/referee.hpp"
#include "tuner/search/search.hpp"
#include "tuner/search/variations.hpp"
#include "tuner/stopping_rule.hpp"
#include "tuner/survey.hpp"

namespace hone {
namespace {

// A candidate timed apart from the incumbent may look this much slower and still be faster.
constexpr double kDrift = 1.02;
constexpr double kHopeless = 1.3;
constexpr std::size_t kRunnersUp = 3;
constexpr std::size_t kHintsOfEachKind = 2;
constexpr int kManyPending = 2;
constexpr double kStandInShare = 0.75;
constexpr double kSurveyShare = 0.15;
// However short the budget. Without a survey a winner serves no other shape.
constexpr Seconds kLeastSurvey{3};

// However short the time-out for candidates, the tuning cannot start without these compiles.
constexpr Seconds kFirstCompileLimit{120};
constexpr Seconds kWait{0.1};

class Tuning {
 public:
  Tuning(const Problem& problem, const TuneOptions& options, const TuneSetup& setup)
      : problem_(problem),
        options_(options),
        setup_(setup),
        device_(describe_device(options.device)),
        key_(result_key(problem, device_)),
        space_(problem.op().space(problem, device_)),
        fallback_(problem.op().default_config(problem, device_)),
        // One core is left to each worker, whose timing needs it.
        compile_threads_(std::max(core_count() / setup.tunings_at_once - 1, 1)),
        cache_(options.cache),
        layers_({.cache = options.cache, .patience = std::chrono::seconds(30)}),
        kernels_(device_, &layers_),
        freshness_(freshness_for(device_, kernels_.compiler_version(), &kernels_)),
        worker_({setup.worker, problem, resolve_device(options.device), cache_.path(),
                 options.timeout, [this] { report_progress(); }}) {}

  TuneResult run() && {
    begin();
    const Seconds budget = options_.budget * (problem_.op().is_proven() ? 1 : 1 - kSurveyShare);
    const std::vector<std::string> stages =
        setup_.only_confirms ? std::vector<std::string>() : space_.stages();
    for (std::size_t done = 0; done < stages.size() && !referee_->was_disturbed(); ++done) {
      stage_ = stages[done];
      // What a small stage does not use of its share goes to the larger ones after it.
      const auto left = static_cast<int>(stages.size() - done);
      const Seconds time = (budget - elapsed_since(started_)) / left - confirm_time_;
      confirm(search(time, static_cast<int>(ceil_div(
                               options_.evaluations.value_or(1 << 30) - book_->size(), left))));
    }
    if (!problem_.op().is_proven() && may_store()) survey_winner();
    book_->close();
    return outcome();
  }

 private:
  CompileQueue compile_queue(Seconds timeout, bool is_for_many) {
    return {kernels_, {setup_.worker, problem_, device_, timeout, compile_threads_, is_for_many}};
  }

  /// What has won before, then what dispatch would choose. They are tried whatever the limits, or a
  /// short run would replace a good result with the default.
  std::vector<Config> favourites() {
    std::vector<Config> configs;
    const std::vector<Layers::Found> near = layers_.near(problem_, device_);
    if (!near.empty() && near.front().distance == 0) {
      const Result& earlier = near.front().result;
      configs.push_back(borrow(space_, fallback_, earlier.config, true));
      for (std::size_t i = 0; setup_.only_confirms && i < earlier.runners_up.size(); ++i)
        configs.push_back(borrow(space_, fallback_, earlier.runners_up[i], true));
      std::erase_if(configs, [&](const Config& config) { return !space_.contains(config); });
    }
    if (configs.empty())
      configs.push_back(choose_config(problem_, layers_, freshness_).choice.config);
    configs.insert(configs.end(), setup_.finalists.begin(), setup_.finalists.end());
    for (const auto& others : {near, layers_.on_other_devices(problem_, device_)}) {
      for (std::size_t i = 0; i < std::min(others.size(), kHintsOfEachKind); ++i)
        hints_.push_back(others[i].result.config);
    }
    return configs;
  }

  void begin() {
    stored_ = cache_.result(key_);  // An unusable cache ends it here.
    const std::vector<Config> favoured = favourites();
    std::vector<Config> configs = {fallback_};
    for (const Config& config : favoured) {
      if (std::find(configs.begin(), configs.end(), config) == configs.end())
        configs.push_back(config);
    }
    CompileQueue queue = compile_queue(std::max(options_.timeout, kFirstCompileLimit), false);
    for (const Config& config : configs) queue.push(config);
    worker_.load(0);
    ceilings_ = worker_.ceilings();
    book_.emplace(cache_, key_, freshness_.provenance(problem_, fallback_));

    std::vector<int> positions;
    while (queue.size() > 0) {
      if (const auto compiled = queue.pop(kWait)) {
        const std::optional<int> resumed = book_->find(compiled->config);
        positions.push_back(resumed ? *resumed : evaluate(*compiled));
      }
      report_progress();
    }
    start_ = positions.front();
    referee_.emplace(
        *book_, worker_, problem_.op().checks(problem_), start_,
        setup_.is_busy ? setup_.is_busy : [this] { return worker_.is_device_busy(); });
    // The first stays unless it is clearly beaten.
    std::iter_swap(positions.begin(),
                   std::find(positions.begin(), positions.end(), *book_->find(favoured.front())));
    confirm(positions);
  }

  int evaluate(const CompileQueue::Compiled& candidate) {
    Trial trial{
        .config = candidate.config, .stage = stage_, .compile_seconds = candidate.took.count()};
    if (candidate.failure) {
      apply_failure(trial, *candidate.failure);
      return book_->add(std::move(trial));
    }
    worker_.load(0);
    try {
      Evaluation evaluation = worker_.evaluate(trial.config, kHopeless * book_->best_time_us());
      trial.time_us = evaluation.time_us;
      trial.spread = evaluation.spread;
      trial.stages_us = std::move(evaluation.stages_us);
      apply_verdict(trial, evaluation.verdict);
    } catch (const Error& failure) {
      apply_failure(trial, failure);
    }
    return book_->add(std::move(trial));
  }

  double cost(int position) const { return book_->cost(position, stage_); }

  /// Of the stage, or of the whole if the op has no such stage.
  std::optional<double> roofline_us(const std::string& stage) const {
    std::optional<double> total;
    for (const StageCost& least :
         ceilings_ ? problem_.op().cost(problem_) : std::vector<StageCost>()) {
      if (stage.empty() || least.stage == stage)
        total = total.value_or(0) + ceilings_->roofline_us(least);
    }
    return total;
  }

  /// Tells a search of the trials that it need not repeat, and returns those.
  std::vector<int> share_trials(Search& search, const Domain& domain, const Config& base) {
    std::vector<int> shared;
    for (int position = 0; position < book_->size(); ++position) {
      const Config& config = (*book_)[position].config;
      std::optional<Point> point = domain.point_of(config);
      if (!point || domain.config_at(*point, base) != config || !search.adopt(*point)) continue;
      search.report(*point, {cost(position)});
      if (config != base) shared.push_back(position);
    }
    return shared;
  }

  /// Winners elsewhere first, then variations of the `leader` if there is one, then whatever the
  /// search proposes.
  std::optional<Point> next_point(Search& search, const Domain& domain, std::size_t& hints_used,
                                  const Config* leader) const {
    while (options_.strategy == Strategy::guided && hints_used < hints_.size()) {
      std::optional<Point> point = domain.point_of(hints_[hints_used++]);
      if (point && search.adopt(*point)) return point;
    }
    if (leader != nullptr) {
      for (Point& point : variations_of(domain, *domain.point_of(*leader))) {
        if (search.adopt(point)) return point;
      }
    }
    return search.propose();
  }

  /// Returns the candidates that may beat the incumbent, best first.
  std::vector<int> search(Seconds time, int evaluations) {
    if (referee_->incumbent()) start_ = referee_->incumbent()->position;
    const Config base = (*book_)[start_].config;
    const Domain domain = Domain::of_stage(space_, stage_, base);
    const std::unique_ptr<Search> search = make_search(options_.strategy, domain, options_.seed);
    std::vector<int> tried = share_trials(*search, domain, base);
    const bool is_guided = options_.strategy == Strategy::guided;
    int leader = start_;
    // Asked for a number of evaluations, or for a yardstick, it does not end early.
    StoppingRule rule(time, is_guided && !options_.evaluations, roofline_us(stage_), cost(start_));
    std::size_t hints_used = 0;
    CompileQueue queue = compile_queue(options_.timeout, true);
    while (!rule.says_stop()) {
      for (; !queue.is_full() && evaluations > 0; --evaluations) {
        // With many compiles under way the model chooses on old news, and a small change is as good
        // a bet.
        const bool varies =
            is_guided && queue.size() >= kManyPending && (tried.empty() || evaluations % 2 == 0);
        const std::optional<Point> point =
            next_point(*search, domain, hints_used, varies ? &(*book_)[leader].config : nullptr);
        if (!point) break;
        queue.push(domain.config_at(*point, base));
      }
      if (queue.size() == 0) break;
      if (const auto compiled = is_guided ? queue.pop_any(kWait) : queue.pop(kWait)) {
        const Clock::time_point began = Clock::now();
        tried.push_back(evaluate(*compiled));
        const Seconds effort = compiled->took / compile_threads_ + elapsed_since(began);
        search->report(*domain.point_of(compiled->config), {cost(tried.back()), effort.count()});
        rule.note(cost(tried.back()));
        if (cost(tried.back()) < cost(leader)) leader = tried.back();
      }
      report_progress();
    }
    std::erase_if(tried, [&](int position) { return !(cost(position) < kDrift * cost(start_)); });
    std::sort(tried.begin(), tried.end(), [&](int a, int b) { return cost(a) < cost(b); });
    return tried;
  }

  void confirm(const std::vector<int>& ranked) {
    const Clock::time_point began = Clock::now();
    const bool raced = referee_->confirm(ranked);
    if (raced) confirm_time_ = elapsed_since(began);
    if (may_store()) cache_.store_result(best_result());
  }

  bool may_store() const {
    return referee_->incumbent() && !referee_->was_disturbed() && !must_keep_stored();
  }

  void survey_winner() {
    stage_ = "other shapes";
    Result result = best_result();
    result.coverage = survey(
        problem_, result.config, device_,
        [this](const Problem& problem, const Config& scalars, const Config& config) {
          report_progress();
          return worker_.verify_at(problem, scalars, config);
        },
        std::max(options_.budget * kSurveyShare, kLeastSurvey));
    cache_.store_result(result);
  }

  Result best_result() const {
    const auto& [position, time_us, default_time_us] = *referee_->incumbent();
    const Config& config = (*book_)[position].config;
    std::multimap<double, Config> others;
    for (const Trial& trial : book_->trials()) {
      if (trial.time_us && trial.config != config) others.emplace(*trial.time_us, trial.config);
    }
    Result result{key_,
                  config,
                  time_us,
                  default_time_us,
                  freshness_.provenance(problem_, config),
                  book_->run(),
                  roofline_us(""),
                  {},
                  problem_.op().manifest()};
    result.code = freshness_.code(problem_, config);
    for (auto other = others.begin();
         other != others.end() && result.runners_up.size() < kRunnersUp; ++other)
      result.runners_up.push_back(other->second);
    if (problem_.op().is_proven()) return result;
    // Until the survey, it covers what it did before, or else just this problem.
    const bool is_unchanged =
        stored_ && stored_->config == config && !freshness_.why_stale(problem_, *stored_);
    result.coverage = is_unchanged ? stored_->coverage : own_coverage(problem_);
    return result;
  }

  /// A stored winner that could not be run this time, through a full disk say, has not been beaten.
  bool must_keep_stored() const {
    const std::optional<int> trial = stored_ ? book_->find(stored_->config) : std::nullopt;
    if (!trial) return false;
    const TrialStatus status = (*book_)[*trial].status;
    const bool had_mishap =
        status != TrialStatus::ok && status != TrialStatus::wrong && status != TrialStatus::crashed;
    return had_mishap && !freshness_.why_stale(problem_, *stored_) &&
           stored_->time_us <= referee_->incumbent()->time_us;
  }

  TuneResult outcome() const {
    if (!referee_->incumbent()) {
      const Trial& first = (*book_)[*book_->find(fallback_)];
      fail(ErrorKind::tuning,
           "{} {}: none of {} candidates passed. The default config's status is {}: {}",
           problem_.op().name(), problem_.to_string(), book_->size(), to_string(first.status),
           first.message);
    }
    if (must_keep_stored()) {
      fail(ErrorKind::tuning,
           "the stored config stays, since nothing beat its {:.1f} us. It could not be run this "
           "time: {}",
           stored_->time_us, (*book_)[*book_->find(stored_->config)].message);
    }
    const auto& [position, time_us, default_time_us] = *referee_->incumbent();
    TuneResult result{
        problem_.op().name(), device_.name,   problem_.values(), (*book_)[position].config, time_us,
        default_time_us,      book_->trials()};
    if (const Trial& first = (*book_)[*book_->find(fallback_)];
        !problem_.op().is_proven() && first.status != TrialStatus::ok)
      result.warning = fmt::format(
          "the default config's status is {}: {}. It runs wherever no winner has been "
          "checked, so make one that is right the default",
          to_string(first.status), first.message);
    if (referee_->was_disturbed())
      result.warning =
          "the GPU is busy with another process, so the times are unsound and the config stays as "
          "it was. Tune again when it is idle";
    return result;
  }

  void report_progress() const {
    if (!options_.progress) return;
    TuneProgress progress{.fraction = elapsed_since(started_) / options_.budget, .stage = stage_};
    if (book_) {
      progress.trials = book_->size();
      if (std::isfinite(book_->best_time_us())) progress.best_us = book_->best_time_us();
    }
    if (options_.evaluations)
      progress.fraction =
          std::max(progress.fraction, 1.0 * progress.trials / *options_.evaluations);
    progress.fraction = std::min(progress.fraction, 1.0);
    if (!options_.progress(progress)) {
      fail(ErrorKind::interrupted,
           "interrupted. The cache keeps the best config confirmed so far, and the next tuning "
           "resumes from here");
    }
  }

  const Problem& problem_;
  const TuneOptions& options_;
  const TuneSetup& setup_;
  Clock::time_point started_ = Clock::now();
  DeviceInfo device_;
  ResultKey key_;
  Space space_;
  Config fallback_;
  int compile_threads_;
  Cache cache_;
  Layers layers_;
  KernelStore kernels_;
  Freshness freshness_;
  WorkerClient worker_;

  std::optional<Result> stored_;
  std::vector<Config> hints_;  ///< The winners for nearby shapes and on other devices.
  std::optional<Ceilings> ceilings_;
  std::optional<TrialBook> book_;
  std::optional<Referee> referee_;
  std::string stage_;
  int start_ = 0;  ///< The trial that a stage's search starts from.
  Seconds confirm_time_{0};
};

}  // namespace

void check_tune_options(const TuneOptions& options) {
  if (!(options.budget > Seconds(0))) reject("the budget must be more than 0 s");
  if (!(options.timeout > Seconds(0))) reject("the time-out must be more than 0 s");
  if (options.evaluations && *options.evaluations < 1) reject("evaluations must be at least 1");
  if (is_frozen_by_environment())
    reject("HONE_FROZEN is set, and tuning must compile and write. Unset it");
}

TuneResult tune_problem(const Problem& problem, const TuneOptions& options,
                        const TuneSetup& setup) {
  check_tune_options(options);
  const std::optional<Problem> stand_in =
      setup.only_confirms ? std::nullopt : problem.op().stand_in(problem);
  if (!stand_in) return Tuning(problem, options, setup).run();

  TuneOptions shorter = options;
  shorter.budget *= kStandInShare;
  TuneResult searched = Tuning(*stand_in, shorter, setup).run();
  TuneSetup confirming = setup;
  confirming.only_confirms = true;
  confirming.finalists = {searched.config};
  TuneResult result = Tuning(problem, options, confirming).run();
  for (Trial& trial : searched.trials) trial.stage = "stand-in: " + trial.stage;
  result.trials.insert(result.trials.begin(), searched.trials.begin(), searched.trials.end());
  return result;
}

}  // namespace hone
