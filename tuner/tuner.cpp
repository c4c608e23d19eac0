#include "tuner/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "runtime/log.hpp"
#include "tuner/referee.hpp"
#include "tuner/stage_searcher.hpp"
#include "tuner/survey.hpp"

namespace hone {
namespace {

// A candidate timed apart from the incumbent may look this much slower and still be faster.
constexpr double kDrift = 1.02;
// A runner-up that is further behind is unlikely to win at another size.
constexpr double kShortlisted = 1.15;
constexpr int kFinalists = 3;
constexpr int kFirstFinalists = 5;
constexpr std::size_t kRunnersUp = 3;
constexpr std::size_t kHintsOfEachKind = 2;
// However long the real problem takes to check.
constexpr double kLeastStandInShare = 0.25;
// However long the start took, since a tuning that tries nothing is of no use.
constexpr double kLeastSearchShare = 0.2;
constexpr double kSurveyShare = 0.15;

constexpr double kRaceShare = 0.01;
constexpr Seconds kLongestRace{0.2};

/// A survey seldom takes all of its least time, so a short budget sets aside only a part of that.
Seconds time_for_survey(Seconds budget) {
  return std::max(budget * kSurveyShare, std::min(kLeastSurvey * 2 / 3, budget * 2 * kSurveyShare));
}

class Tuning {
 public:
  /// With `leads` it searches for a range, as shortlist_problem() says.
  Tuning(const Problem& problem, const TuneOptions& options, const TuneSetup& setup,
         std::optional<std::vector<Config>> leads = {})
      : problem_(problem),
        options_(options),
        setup_(setup),
        leads_(std::move(leads)),
        device_(describe_device(options.device)),
        key_(result_key(problem, device_)),
        space_(problem.op().space(problem, device_)),
        fallback_(problem.op().default_config(problem, device_)),
        cache_(options.cache),
        layers_({.cache = options.cache, .patience = std::chrono::seconds(30)}),
        kernels_(device_, &layers_),
        freshness_(freshness_for(device_, kernels_.compiler_version(), &kernels_)),
        worker_({setup.worker, problem, resolve_device(options.device), cache_.path(),
                 options.timeout, [this] { report_progress(); }}),
        queue_(kernels_, {setup.worker, problem, device_, options.timeout, setup.compile_threads(),
                          !setup.only_confirms}),
        stages_(setup.only_confirms ? std::vector<std::string>() : space_.stages()) {
    if (!leads_) return;
    space_.constraints.push_back(
        {"it can be lent", [whole = space_, own = fallback_](const Config& config) {
           return borrow(whole, own, config) == config;
         }});
  }

  void run() {
    begin();
    const std::optional<Problem> stand_in =
        setup_.only_confirms ? std::nullopt : problem_.op().stand_in(problem_);
    stand_in ? search_on(*stand_in) : search_stages();
    queue_.clear();
  }

  TuneResult finish() {
    if (!problem_.op().is_proven() && may_store()) survey_winner();
    book_->close();
    log_times();
    return outcome();
  }

  Shortlist shortlist() {
    const TuneResult result = outcome();
    Shortlist found{{result.config},
                    static_cast<int>(result.trials.size()),
                    book_->run(),
                    referee_->was_disturbed()};
    std::vector<int> others = runners_up();
    std::erase_if(others, [&](int position) {
      const Trial& trial = (*book_)[position];
      // A config that is being renewed has won at some size, however it does here.
      if (setup_.only_confirms) return trial.config != lent_lead();
      return !affords_runners_up() || !(*trial.time_us < kShortlisted * result.time_us) ||
             !space_.contains(trial.config);
    });
    for (const int position : referee_->pass_hard_checks(others))
      found.configs.push_back((*book_)[position].config);
    book_->flush();
    log_times();
    return found;
  }

 private:
  /// Confirms the best of the default config and the favourites.
  void begin() {
    stored_ = cache_.result(key_);  // An unusable cache ends it here.
    if (leads_) stored_.reset();
    const std::vector<Config> favoured = favourites();
    std::vector<Config> configs = {fallback_};
    for (const Config& config : favoured) {
      if (std::find(configs.begin(), configs.end(), config) == configs.end())
        configs.push_back(config);
    }
    queue_.push_checks();
    for (const Config& config : configs) queue_.push(config, first_compile_limit());
    searcher_.emplace(space_, options_, hints(), queue_);
    searcher_->prefetch(stages_, favoured.front());
    worker_.ensure_started();
    ceilings_ = worker_.ceilings();
    // The worker would compile the checks one by one. It finds any failure again, and reports it.
    for (const auto entry = ledger_.spend_on("waiting for compiles"); !queue_.pop(kCompileWait);)
      report_progress();
    worker_.load(0);
    book_.emplace(cache_, key_, freshness_.provenance(problem_, fallback_));
    evaluator_.emplace(Evaluator::Setup{problem_, device_, kernels_, queue_, worker_, *book_,
                                        ledger_, [this] { report_progress(); }});

    std::vector<int> positions = evaluator_->evaluate_queued(stage_);
    start_ = positions.front();
    const int earlier = *book_->find(favoured.front());
    referee_.emplace(
        *book_, worker_, problem_.op().checks(problem_), Referee::Yardsticks{start_, earlier},
        std::min(options_.budget * kRaceShare, kLongestRace),
        setup_.is_busy ? setup_.is_busy : [this] { return worker_.is_device_busy(); });
    // The first stays unless it is clearly beaten.
    std::iter_swap(positions.begin(), std::find(positions.begin(), positions.end(), earlier));
    confirm(positions, kFirstFinalists);
  }

  void search_stages() {
    Seconds owed = options_.budget * kLeastSearchShare;
    for (std::size_t done = 0; done < stages_.size() && !referee_->was_disturbed(); ++done) {
      stage_ = stages_[done];
      // What a small stage does not use of its share goes to the larger ones after it.
      const auto left = static_cast<int>(stages_.size() - done);
      const Seconds share = time_left() / left;
      // Where the checks are slow, the time is better spent on the search than on runners-up.
      const int finalists = referee_->expected_time(kFinalists) <= share / 2 ? kFinalists : 1;
      const auto evaluations =
          static_cast<int>(ceil_div(options_.evaluations.value_or(1 << 30) - book_->size(), left));
      const Seconds least = owed / left;
      const Clock::time_point began = Clock::now();
      if (referee_->incumbent()) start_ = referee_->incumbent()->position;
      const std::vector<int> tried = searcher_->search(
          {stage_, start_, std::max(share - referee_->expected_time(finalists), least), evaluations,
           roofline_us(stage_), left > 1},
          *evaluator_);
      owed = std::max(owed - elapsed_since(began), Seconds(0));
      queue_.clear();
      const std::vector<int> ranked = challengers(tried, finalists > 1 ? kDrift : 1);
      searcher_->prefetch(std::span(stages_).subspan(done + 1),
                          (*book_)[ranked.empty() ? start_ : ranked.front()].config);
      confirm(ranked, finalists);
      // A user should hear of a wrong config among the fastest, even if it would not have won.
      if (!problem_.op().is_proven() && finalists > 1) check_near_misses(tried, ranked);
    }
  }

  /// Searches on a shorter problem, and has its winner challenge the incumbent.
  void search_on(const Problem& stand_in) {
    TuneOptions shorter = options_;
    shorter.budget =
        std::max(time_left() - referee_->expected_time(2), options_.budget * kLeastStandInShare);
    // What the cores have compiled meanwhile is in the cache, and from here on they are the
    // search's.
    queue_.clear();
    Tuning inner(stand_in, shorter, setup_, leads_);
    inner.run();
    TuneResult searched = inner.finish();
    queue_.push(searched.config, first_compile_limit());
    std::vector<int> positions = evaluator_->evaluate_queued(stage_);
    if (referee_->incumbent()) std::erase(positions, referee_->incumbent()->position);
    confirm(positions, 1);
    for (Trial& trial : searched.trials) trial.stage = "stand-in: " + trial.stage;
    stand_in_trials_ = std::move(searched.trials);
  }

  void log_times() const {
    log_decision(
        "{} trials ({} duplicates) and {} compiles in {:.2f} s. In the tuner: {}. In the worker: "
        "{}",
        book_->size(), evaluator_->duplicates(), kernels_.compiles(),
        elapsed_since(started_).count(), ledger_.to_string(), worker_.ledger().to_string());
  }

  Seconds first_compile_limit() const { return std::max(options_.timeout, kFirstCompileLimit); }

  Config lent_lead() const { return borrow(space_, fallback_, leads_->at(0)); }

  bool affords_runners_up() const {
    return referee_->expected_time(kRunnersUp) < options_.budget / 8;
  }

  /// Less what must follow the search.
  Seconds time_left() const {
    const Seconds left = options_.budget - elapsed_since(started_);
    if (leads_)
      return left - (affords_runners_up() ? referee_->expected_time(kRunnersUp) : Seconds(0));
    return left - (problem_.op().is_proven() ? Seconds(0) : time_for_survey(options_.budget));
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
    if (!leads_) return configs;
    configs = {leads_->empty() ? borrow(space_, fallback_, configs.front()) : lent_lead()};
    return space_.contains(configs.front()) ? configs : std::vector{fallback_};
  }

  std::vector<Config> hints() {
    std::vector<Config> configs = leads_.value_or(std::vector<Config>());
    for (const auto& others :
         {layers_.near(problem_, device_), layers_.on_other_devices(problem_, device_)}) {
      for (std::size_t i = 0; i < std::min(others.size(), kHintsOfEachKind); ++i)
        configs.push_back(others[i].result.config);
    }
    return configs;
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

  /// Those that may beat the stage's start, best first.
  std::vector<int> challengers(std::vector<int> tried, double slack) const {
    std::erase_if(tried, [&](int position) {
      return book_->is_duplicate(position) || !(cost(position) < slack * cost(start_));
    });
    std::sort(tried.begin(), tried.end(), [&](int a, int b) { return cost(a) < cost(b); });
    return tried;
  }

  /// Gives the hard checks to those of the fastest few that were too slow to be challengers.
  void check_near_misses(const std::vector<int>& tried, const std::vector<int>& ranked) {
    std::vector<int> fastest = challengers(tried, TrialBook::kFailed);
    fastest.resize(std::min<std::size_t>(fastest.size(), kFinalists));
    std::erase_if(fastest, [&](int position) { return std::ranges::count(ranked, position) > 0; });
    referee_->pass_hard_checks(fastest);
  }

  void confirm(const std::vector<int>& ranked, int at_once) {
    referee_->confirm(ranked, at_once);
    book_->flush();
    if (may_store()) cache_.store_result(best_result());
  }

  bool may_store() const {
    return !leads_ && referee_->incumbent() && !referee_->was_disturbed() && !must_keep_stored();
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
    result.coverage->wrong_default = wrong_default();
    cache_.store_result(result);
  }

  std::vector<int> runners_up() const {
    std::vector<int> others;
    for (int other = 0; other < book_->size(); ++other) {
      if ((*book_)[other].time_us && other != referee_->incumbent()->position &&
          !book_->is_duplicate(other))
        others.push_back(other);
    }
    std::ranges::stable_sort(others, {}, [&](int other) { return *(*book_)[other].time_us; });
    others.resize(std::min(others.size(), kRunnersUp));
    return others;
  }

  Result best_result() const {
    const auto& [position, time_us, default_time_us, earlier_time_us] = *referee_->incumbent();
    const Config& config = (*book_)[position].config;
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
    for (const int other : runners_up()) result.runners_up.push_back((*book_)[other].config);
    if (problem_.op().is_proven()) return result;
    // Until the survey, it covers what it did before, or else just this problem.
    const bool is_unchanged =
        stored_ && stored_->config == config && !freshness_.why_stale(problem_, *stored_);
    result.coverage = is_unchanged ? stored_->coverage : own_coverage(problem_);
    result.coverage->wrong_default = wrong_default();
    return result;
  }

  /// One that fails to compile or to launch says so at every call.
  std::optional<Config> wrong_default() const {
    const TrialStatus status = (*book_)[*book_->find(fallback_)].status;
    const bool is_wrong = status == TrialStatus::wrong || status == TrialStatus::crashed;
    return is_wrong ? std::optional(fallback_) : std::nullopt;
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
    const auto& [position, time_us, default_time_us, earlier_time_us] = *referee_->incumbent();
    TuneResult result{problem_.op().name(),      device_.name, problem_.values(),
                      (*book_)[position].config, time_us,      default_time_us,
                      stand_in_trials_};
    result.earlier_time_us = earlier_time_us;
    result.trials.insert(result.trials.end(), book_->trials().begin(), book_->trials().end());
    if (const Trial& first = (*book_)[*book_->find(fallback_)];
        !problem_.op().is_proven() && first.status != TrialStatus::ok)
      result.warning = fmt::format(
          "the default config's status is {}: {}. Calls fail wherever no winner has been "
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
      if (const double best = book_->best_cost(""); std::isfinite(best)) progress.best_us = best;
    }
    if (options_.evaluations)
      progress.fraction =
          std::max(progress.fraction, 1.0 * progress.trials / *options_.evaluations);
    hone::report_progress(options_, progress);
  }

  const Problem& problem_;
  const TuneOptions& options_;
  const TuneSetup& setup_;
  std::optional<std::vector<Config>> leads_;
  Clock::time_point started_ = Clock::now();
  DeviceInfo device_;
  ResultKey key_;
  Space space_;
  Config fallback_;
  Cache cache_;
  Layers layers_;
  KernelStore kernels_;
  Freshness freshness_;
  WorkerClient worker_;
  CompileQueue queue_;
  std::vector<std::string> stages_;  ///< To search.

  std::optional<Result> stored_;
  std::optional<Ceilings> ceilings_;
  std::optional<TrialBook> book_;
  std::optional<StageSearcher> searcher_;
  std::optional<Evaluator> evaluator_;
  std::optional<Referee> referee_;
  std::string stage_;
  int start_ = 0;  ///< The trial that a stage's search starts from.
  std::vector<Trial> stand_in_trials_;
  TimeLedger ledger_;
};

}  // namespace

int TuneSetup::compile_threads() const { return std::max(core_count() / tunings_at_once - 1, 1); }

void report_progress(const TuneOptions& options, TuneProgress progress) {
  progress.fraction = std::min(progress.fraction, 1.0);
  if (options.progress && !options.progress(progress)) {
    fail(ErrorKind::interrupted,
         "interrupted. The cache keeps the best config confirmed so far, and the next tuning "
         "resumes from here");
  }
}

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
  Tuning tuning(problem, options, setup);
  tuning.run();
  return tuning.finish();
}

Shortlist shortlist_problem(const Problem& problem, const TuneOptions& options,
                            const TuneSetup& setup, std::vector<Config> leads) {
  Tuning tuning(problem, options, setup, std::move(leads));
  tuning.run();
  return tuning.shortlist();
}

}  // namespace hone
