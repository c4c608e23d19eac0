#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <mutex>
#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cli/op_warnings.hpp"
#include "cli/output.hpp"
#include "cli/progress_bar.hpp"
#include "cli/range_view.hpp"
#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "cli/t4.hpp"
#include "cli/tune_jobs.hpp"
#include "core/fail.hpp"
#include "device/device.hpp"
#include "hone/error.hpp"
#include "system/files.hpp"
#include "tuner/range/range_tuner.hpp"

namespace hone::cli {
namespace {

std::atomic<bool> interrupted = false;

/// The first signal ends the tuning in good order, and a second ends the program at once.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

std::string describe_trials(const std::vector<Trial>& trials) {
  std::map<TrialStatus, int> counts;
  for (const Trial& trial : trials) ++counts[trial.status];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts)
    parts.push_back(fmt::format("{} {}", count, to_string(status)));
  return fmt::format("{}", fmt::join(parts, ", "));
}

using JobResult = std::variant<TuneResult, TunedRange>;

std::string title_of(const Job& job) {
  const auto* range = std::get_if<ShapeRange>(&job.shape);
  const std::string shape = range != nullptr ? brief_range(job.example(), range->to_string())
                                             : brief_shape(job.example());
  return job.example().op().name() + (shape.empty() ? "" : " ") + shape;
}

std::string summary_of(const TuneResult& result) {
  return fmt::format("{} us with {}", format_us(result.time_us), to_string(result.config));
}

std::string summary_of(const TunedRange& tuned) {
  const std::size_t configs = tuned.range.members.size();
  return fmt::format("{}, timed at {} sizes",
                     configs == 1 ? "only the default config" : fmt::format("{} configs", configs),
                     tuned.range.samples.size());
}

/// Each device takes the next job of its kind, until none is left.
class Crew {
 public:
  Crew(std::vector<Job> jobs, TuneOptions settings)
      : jobs_(std::move(jobs)),
        settings_(std::move(settings)),
        is_taken_(jobs_.size()),
        results_(jobs_.size()) {}

  void work_on(const std::vector<DeviceId>& devices) {
    at_once_ = static_cast<int>(std::clamp<std::size_t>(jobs_.size(), 1, devices.size()));
    std::vector<std::future<void>> shifts;
    shifts.reserve(devices.size());
    for (const DeviceId device : devices)
      shifts.push_back(std::async(std::launch::async, [this, device] { work_on(device); }));
    for (std::future<void>& shift : shifts) shift.get();
  }

  const std::vector<Job>& jobs() const { return jobs_; }
  /// Nothing for a job that failed or was not started.
  const std::vector<std::optional<JobResult>>& results() const { return results_; }

 private:
  std::optional<std::size_t> take(const std::string& kind) {
    const std::lock_guard lock(mutex_);
    for (std::size_t at = 0; at < jobs_.size() && !interrupted; ++at) {
      if (is_taken_[at] || jobs_[at].kind != kind) continue;
      is_taken_[at] = true;
      return at;
    }
    return std::nullopt;
  }

  void work_on(DeviceId device) {
    const std::string kind = describe_device(device).key();
    while (const std::optional<std::size_t> at = take(kind)) {
      const Job& job = jobs_[*at];
      const std::string title = title_of(job);
      fmt::print(stderr, "{} {} on {} ({} of {})\n", job.only_confirms ? "Confirming" : "Tuning",
                 title, to_string(device), *at + 1, jobs_.size());
      try {
        const auto tell = [&](const auto& result) {
          fmt::print(stderr, "  {}{}\n", at_once_ > 1 ? title + ": " : "", summary_of(result));
          if (!result.warning.empty()) fmt::print(stderr, "hone: warning: {}\n", result.warning);
        };
        std::visit(tell, results_[*at].emplace(tune_one(job, device)));
      } catch (const Error& error) {
        // What is missing or unusable for one shape is so for all, and is said once.
        if (error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::cache ||
            error.kind() == ErrorKind::invalid_argument) {
          interrupted = true;
          throw;
        }
        fmt::print(stderr, "hone: {}\n", error.what());
      }
    }
  }

  JobResult tune_one(const Job& job, DeviceId device) const {
    ProgressBar bar;
    TuneOptions options = settings_;
    options.device = device;
    options.progress = [&](const TuneProgress& progress) {
      if (at_once_ == 1) bar.show(progress);
      return !interrupted;
    };
    const TuneSetup setup{own_binary(), at_once_, job.only_confirms};
    if (const auto* range = std::get_if<ShapeRange>(&job.shape))
      return tune_shape_range(*range, options, setup, job.stale);
    return tune_problem(std::get<Problem>(job.shape), options, setup);
  }

  std::vector<Job> jobs_;
  TuneOptions settings_;
  int at_once_ = 1;
  std::mutex mutex_;
  std::vector<bool> is_taken_;
  std::vector<std::optional<JobResult>> results_;
};

}  // namespace

int tune(const Options& options) {
  const TuneOptions settings{.cache = options.cache,
                             .budget = parse_duration("--budget", options.budget),
                             .evaluations = options.evaluations,
                             .timeout = parse_duration("--timeout", options.timeout),
                             .strategy = requested_strategy(options),
                             .seed = options.seed};
  check_tune_options(settings);
  Crew crew(jobs_to_tune(options), settings);
  const auto is_range = [](const Job& job) {
    return std::holds_alternative<ShapeRange>(job.shape);
  };
  if (!options.t4.empty() && std::ranges::any_of(crew.jobs(), is_range))
    reject("--t4 has no form for a range. Leave it out, or tune single shapes");
  if (crew.jobs().empty()) fmt::print(stderr, "There is nothing to tune.\n");
  std::vector<Problem> problems;
  std::ranges::transform(crew.jobs(), std::back_inserter(problems), &Job::example);
  warn_of_mistakes(problems);
  catch_interrupts();
  crew.work_on(devices_to_tune(options));

  std::vector<TuneResult> results;
  Json listed = {{"results", Json::array()}};
  Table table(
      {"op", "shape", "device", "time us", "earlier us", "default us", "speed-up", "trials"});
  std::size_t done = 0;
  for (std::size_t at = 0; at < crew.jobs().size(); ++at) {
    if (!crew.results()[at]) continue;
    ++done;
    if (const auto* tuned = std::get_if<TunedRange>(&*crew.results()[at])) {
      const ResultKey& key = tuned->range.key;
      Json& json = listed["ranges"].emplace_back(range_json(tuned->range));
      json["trials"] = tuned->trials;
      if (!tuned->warning.empty()) json["warning"] = tuned->warning;
      table.add({key.op_name(), brief_range(problems[at], key.shape), device_name(key), "-", "-",
                 "-", format_speedup(mean_speedup(tuned->range), 1),
                 std::to_string(tuned->trials)});
      continue;
    }
    const TuneResult& result = results.emplace_back(std::get<TuneResult>(*crew.results()[at]));
    listed["results"].push_back(with_host_note(to_json(result)));
    table.add({result.op, brief_shape(problems[at]), result.device, format_us(result.time_us),
               format_us(result.earlier_time_us), format_us(result.default_time_us),
               format_speedup(result.default_time_us, result.time_us),
               describe_trials(result.trials)});
  }
  if (options.json) {
    print_json(listed);
  } else if (done > 0) {
    table.print();
    if (crew.jobs().front().kind == "host") fmt::print("{}\n", kHostTimeNote);
  }
  if (!options.t4.empty())
    write_output(options.t4, dump(t4_json(results), 2) + '\n', Cache(options.cache).path());
  return done == crew.jobs().size() && !interrupted ? kDone : kWorkFailed;
}

}  // namespace hone::cli
