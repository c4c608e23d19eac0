#include "tuner/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "tuner/compile_queue.hpp"
#include "tuner/search.hpp"
#include "tuner/trial_book.hpp"
#include "tuner/worker_client.hpp"

namespace hone {
namespace {

constexpr std::size_t kFinalists = 3;
// A candidate timed apart from the incumbent may look this much slower and still be faster.
constexpr double kDrift = 1.02;
constexpr double kHopeless = 1.3;
// However short the time-out for candidates, the tuning cannot start without these compiles.
constexpr Seconds kFirstCompileLimit{120};
constexpr Seconds kWait{0.1};

class Tuning {
 public:
  Tuning(const Problem& problem, const TuneOptions& options, const std::filesystem::path& worker)
      : problem_(problem),
        options_(options),
        device_(describe_device(options.device)),
        space_(problem.op().space(problem, device_)),
        check_count_(static_cast<int>(problem.op().checks(problem).size())),
        cache_(options.cache),
        kernels_(device_, &optional_cache_),
        worker_({worker, problem, resolve_device(options.device), cache_.path(), options.timeout,
                 [this] { report_progress(); }}) {}

  TuneResult run() && {
    confirm(try_starting_points());
    const std::vector<std::string> stages = space_.stages();
    for (std::size_t done = 0; done < stages.size(); ++done) {
      stage_ = stages[done];
      // What a small stage does not use of its share goes to the larger ones after it.
      const auto left = static_cast<int>(stages.size() - done);
      const Seconds time = (options_.budget - elapsed_since(started_)) / left - confirm_time_;
      confirm(search(time, static_cast<int>(ceil_div(evaluations_left(), left))));
    }
    if (!incumbent_) report_no_winner();
    if (must_keep_stored()) {
      fail(ErrorKind::tuning,
           "the stored config stays, since nothing beat its {:.1f} us. It could not be run this "
           "time: {}",
           stored_->time_us, (*book_)[*book_->find(stored_->config)].message);
    }
    return {problem_.op().name(), device_.name,    problem_.values(),
            result_.config,       result_.time_us, result_.default_time_us,
            book_->trials()};
  }

 private:
  int evaluations_left() const { return options_.evaluations.value_or(1 << 30) - book_->size(); }

  std::vector<Kernel> kernels_of(const Config& config) const {
    return problem_.op().plan(problem_, config, device_).kernels();
  }

  /// The default, which is always trial 0, and what dispatch would choose today.
  std::vector<int> try_starting_points() {
    const Config fallback = problem_.op().default_config(problem_, device_);
    stored_ = cache_.result(result_key(problem_, device_));  // An unusable cache ends it here.
    const Config known = choose_config(problem_, device_, optional_cache_, [](const Result&) {
                           return true;
                         }).config;

    CompileQueue queue(kernels_, std::max(options_.timeout, kFirstCompileLimit));
    queue.push(fallback, kernels_of(fallback));
    // A stored winner is tried whatever the limits, or a short run would replace it with the
    // default.
    if (known != fallback) queue.push(known, kernels_of(known));
    worker_.load(0);
    book_.emplace(cache_, result_key(problem_, device_));

    std::vector<int> positions;
    while (queue.size() > 0) {
      if (const auto compiled = queue.pop(kWait))
        positions.insert(positions.begin(), evaluate(*compiled));
      report_progress();
    }
    return positions;
  }

  int evaluate(const CompileQueue::Compiled& candidate) {
    Trial trial{.config = candidate.config, .stage = stage_};
    Evaluation evaluation;
    if (candidate.failure) {
      apply_failure(trial, *candidate.failure);
      return book_->add(std::move(trial), {});
    }
    worker_.load(0);
    try {
      evaluation = worker_.evaluate(trial.config, kHopeless * book_->best_time_us());
      trial.time_us = evaluation.time_us;
      apply_verdict(trial, evaluation.verdict);
    } catch (const Error& failure) {
      apply_failure(trial, failure);
    }
    return book_->add(std::move(trial), std::move(evaluation.stages_us));
  }

  /// Returns the candidates that may beat the incumbent, best first.
  std::vector<int> search(Seconds time, int evaluations) {
    const auto cost = [&](int position) { return book_->cost(position, stage_); };
    const int start = incumbent_.value_or(0);
    StageSearch search(space_, stage_, (*book_)[start].config, cost(start));
    std::vector<int> tried;

    const Deadline deadline(time);
    CompileQueue queue(kernels_, options_.timeout);
    while (!deadline.passed() && !search.stalled()) {
      while (!queue.is_full() && std::ssize(tried) + queue.size() < evaluations) {
        const std::optional<Config> config = search.propose();
        if (!config) break;
        if (const std::optional<int> earlier = book_->find(*config)) {
          search.report(*config, cost(*earlier));
        } else {
          queue.push(*config, kernels_of(*config));
        }
      }
      if (queue.size() == 0) break;
      if (const auto compiled = queue.pop(kWait)) {
        tried.push_back(evaluate(*compiled));
        search.report(compiled->config, cost(tried.back()));
      }
      report_progress();
    }
    std::erase_if(tried, [&](int position) { return !(cost(position) < kDrift * cost(start)); });
    std::sort(tried.begin(), tried.end(), [&](int a, int b) { return cost(a) < cost(b); });
    return tried;
  }

  /// Goes down the ranking a few at a time until some pass the hard checks, and races those.
  void confirm(const std::vector<int>& ranked) {
    const Clock::time_point began = Clock::now();
    std::vector<int> finalists;
    for (std::size_t next = 0; finalists.empty() && next < ranked.size(); next += kFinalists) {
      const auto few = std::span(ranked).subspan(next, std::min(kFinalists, ranked.size() - next));
      finalists = pass_hard_checks({few.begin(), few.end()});
    }
    if (finalists.empty()) return;
    race_and_store(std::move(finalists));
    confirm_time_ = elapsed_since(began);
  }

  std::vector<int> pass_hard_checks(std::vector<int> positions) {
    const auto has_failed = [&](int position) {
      return (*book_)[position].status != TrialStatus::ok;
    };
    for (int check = 1; check < check_count_; ++check) {
      for (const int position : positions) {
        if (has_failed(position)) continue;
        worker_.load(check);
        try {
          book_->amend(position, worker_.verify((*book_)[position].config, check));
        } catch (const Error& failure) {
          book_->amend(position, failure);
        }
        report_progress();
      }
    }
    std::erase_if(positions, has_failed);
    return positions;
  }

  void race_and_store(std::vector<int> field) {
    if (incumbent_) field.insert(field.begin(), *incumbent_);
    // The default runs along, so that the speed-up that is reported compares like with like.
    const bool default_is_sound = (*book_)[0].status == TrialStatus::ok;
    if (default_is_sound && std::find(field.begin(), field.end(), 0) == field.end())
      field.push_back(0);

    const std::optional<RaceTimes> times = try_race(field);
    if (!times) return;
    const int winner = pick_winner(*times);
    incumbent_ = field[winner];
    result_ = {.key = result_key(problem_, device_),
               .config = (*book_)[*incumbent_].config,
               .time_us = median((*times)[winner]),
               .run = book_->run()};
    if (default_is_sound) {
      result_.default_time_us =
          median((*times)[std::find(field.begin(), field.end(), 0) - field.begin()]);
    }
    result_.provenance = worker_.provenance(result_.config);
    if (!must_keep_stored()) cache_.store_result(result_);
  }

  /// A stored winner that could not be run this time, through a full disk say, has not been beaten.
  bool must_keep_stored() const {
    const std::optional<int> trial = stored_ ? book_->find(stored_->config) : std::nullopt;
    if (!trial) return false;
    const TrialStatus status = (*book_)[*trial].status;
    const bool had_mishap =
        status != TrialStatus::ok && status != TrialStatus::wrong && status != TrialStatus::crashed;
    return had_mishap && stored_->provenance == result_.provenance &&
           stored_->time_us <= result_.time_us;
  }

  /// A failure that shows only now cannot be pinned on one config, so no challenger is trusted.
  std::optional<RaceTimes> try_race(const std::vector<int>& field) {
    std::vector<Config> configs;
    configs.reserve(field.size());
    for (const int position : field) configs.push_back((*book_)[position].config);
    worker_.load(0);
    try {
      return worker_.race(configs);
    } catch (const Error& failure) {
      const Error shared(failure.kind(), fmt::format("in the final race: {}", failure.what()));
      for (const int position : field) {
        if (position != incumbent_ && (position != 0 || !incumbent_))
          book_->amend(position, shared);
      }
      return std::nullopt;
    }
  }

  void report_progress() const {
    if (!options_.progress) return;
    TuneProgress progress{.fraction = elapsed_since(started_) / options_.budget, .stage = stage_};
    if (book_) {
      progress.trials = book_->size();
      if (std::isfinite(book_->best_time_us())) progress.best_us = book_->best_time_us();
    }
    if (options_.evaluations) {
      progress.fraction =
          std::max(progress.fraction, 1.0 * progress.trials / *options_.evaluations);
    }
    progress.fraction = std::min(progress.fraction, 1.0);
    if (!options_.progress(progress)) {
      fail(ErrorKind::interrupted, "interrupted. The cache keeps the best config confirmed so far");
    }
  }

  [[noreturn]] void report_no_winner() const {
    const Trial& first = (*book_)[0];
    fail(ErrorKind::tuning,
         "{} {}: none of {} candidates passed. The default config's status is {}: {}",
         problem_.op().name(), problem_.to_string(), book_->size(), to_string(first.status),
         first.message);
  }

  const Problem& problem_;
  const TuneOptions& options_;
  Clock::time_point started_ = Clock::now();
  DeviceInfo device_;
  Space space_;
  int check_count_;
  Cache cache_;
  OptionalCache optional_cache_{cache_};
  KernelStore kernels_;
  WorkerClient worker_;
  std::optional<TrialBook> book_;

  std::string stage_;
  std::optional<int> incumbent_;
  std::optional<Result> stored_;
  Result result_;
  Seconds confirm_time_{0};
};

}  // namespace

void check_tune_options(const TuneOptions& options) {
  if (!(options.budget > Seconds(0))) reject("the budget must be more than 0 s");
  if (!(options.timeout > Seconds(0))) reject("the time-out must be more than 0 s");
  if (options.evaluations && *options.evaluations < 1) reject("evaluations must be at least 1");
}

TuneResult tune_problem(const Problem& problem, const TuneOptions& options,
                        const std::filesystem::path& worker) {
  check_tune_options(options);
  return Tuning(problem, options, worker).run();
}

}  // namespace hone
