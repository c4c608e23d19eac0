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
#include "cli/request.hpp"
#include "cli/t4.hpp"
#include "cli/tune_jobs.hpp"
#include "device/device.hpp"
#include "hone/error.hpp"
#include "system/files.hpp"
#include "tuner/tuner.hpp"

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
  const std::vector<std::optional<TuneResult>>& results() const { return results_; }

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
      const std::string shape = brief_shape(job.problem);
      const std::string title = job.problem.op().name() + (shape.empty() ? "" : " ") + shape;
      fmt::print(stderr, "{} {} on {} ({} of {})\n", job.only_confirms ? "Confirming" : "Tuning",
                 title, to_string(device), *at + 1, jobs_.size());
      try {
        const TuneResult& result = results_[*at].emplace(tune_one(job, device));
        fmt::print(stderr, "  {}{} us with {}\n", at_once_ > 1 ? title + ": " : "",
                   format_us(result.time_us), to_string(result.config));
        if (!result.warning.empty()) fmt::print(stderr, "hone: warning: {}\n", result.warning);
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

  TuneResult tune_one(const Job& job, DeviceId device) const {
    ProgressBar bar;
    TuneOptions options = settings_;
    options.device = device;
    options.progress = [&](const TuneProgress& progress) {
      if (at_once_ == 1) bar.show(progress);
      return !interrupted;
    };
    return tune_problem(job.problem, options, {own_binary(), at_once_, job.only_confirms});
  }

  std::vector<Job> jobs_;
  TuneOptions settings_;
  int at_once_ = 1;
  std::mutex mutex_;
  std::vector<bool> is_taken_;
  std::vector<std::optional<TuneResult>> results_;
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
  if (crew.jobs().empty()) fmt::print(stderr, "There is nothing to tune.\n");
  std::vector<Problem> problems;
  std::ranges::transform(crew.jobs(), std::back_inserter(problems), &Job::problem);
  warn_of_mistakes(problems);
  catch_interrupts();
  crew.work_on(devices_to_tune(options));

  std::vector<TuneResult> results;
  Json listed = Json::array();
  Table table({"op", "shape", "device", "time us", "default us", "speed-up", "trials"});
  for (std::size_t at = 0; at < crew.jobs().size(); ++at) {
    if (!crew.results()[at]) continue;
    const TuneResult& result = results.emplace_back(*crew.results()[at]);
    listed.push_back(with_host_note(to_json(result)));
    table.add({result.op, brief_shape(crew.jobs()[at].problem), result.device,
               format_us(result.time_us), format_us(result.default_time_us),
               format_speedup(result.default_time_us, result.time_us),
               describe_trials(result.trials)});
  }
  if (options.json) {
    print_json({{"results", listed}});
  } else if (!results.empty()) {
    table.print();
    if (results.front().device == "host") fmt::print("{}\n", kHostTimeNote);
  }
  if (!options.t4.empty())
    write_output(options.t4, dump(t4_json(results), 2) + '\n', Cache(options.cache).path());
  return results.size() == crew.jobs().size() && !interrupted ? kDone : kWorkFailed;
}

}  // namespace hone::cli
