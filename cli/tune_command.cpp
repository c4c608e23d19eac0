#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/output.hpp"
#include "cli/progress_bar.hpp"
#include "cli/request.hpp"
#include "device/device.hpp"
#include "hone/error.hpp"
#include "system/files.hpp"
#include "tuner/tuner.hpp"

namespace hone::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// The first signal ends the tuning in good order, and a second ends the program at once.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

/// With no op and no device: one GPU of each kind, since GPUs of a kind share their results.
std::vector<DeviceId> devices_to_tune(const Options& options) {
  if (!options.ops.empty() || !options.device.empty())
    return {resolve_device(requested_device(options))};
  std::vector<DeviceId> devices;
  std::set<std::string> kinds;
  for (int index = 0; index < gpu_count(); ++index) {
    const DeviceId device = DeviceId::cuda(index);
    if (kinds.insert(describe_device(device).key()).second) devices.push_back(device);
  }
  return devices;
}

TuneResult tune_with_progress(const Problem& problem, TuneOptions options) {
  ProgressBar bar;
  options.progress = [&](const TuneProgress& progress) {
    bar.show(progress);
    return interrupted == 0;
  };
  return tune_problem(problem, options, own_binary());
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

}  // namespace

int tune(const Options& options) {
  const std::vector<Problem> problems = requested_problems(options);
  TuneOptions settings{.cache = options.cache,
                       .budget = parse_duration("--budget", options.budget),
                       .evaluations = options.evaluations,
                       .timeout = parse_duration("--timeout", options.timeout)};
  check_tune_options(settings);
  const std::vector<DeviceId> devices = devices_to_tune(options);
  catch_interrupts();

  int status = kDone;
  Json results = Json::array();
  Table table({"op", "shape", "device", "time us", "default us", "speed-up", "trials"});
  for (std::size_t i = 0; i < devices.size() * problems.size() && interrupted == 0; ++i) {
    const Problem& problem = problems[i % problems.size()];
    settings.device = devices[i / problems.size()];
    fmt::print(stderr, "Tuning {} {} on {} ({} of {})\n", problem.op().name(), brief_shape(problem),
               to_string(settings.device), i + 1, devices.size() * problems.size());
    try {
      const TuneResult result = tune_with_progress(problem, settings);
      fmt::print(stderr, "  {} us with {}\n", format_us(result.time_us), to_string(result.config));
      results.push_back(with_host_note(to_json(result)));
      table.add({result.op, brief_shape(problem), result.device, format_us(result.time_us),
                 format_us(result.default_time_us),
                 format_speedup(result.default_time_us, result.time_us),
                 describe_trials(result.trials)});
    } catch (const Error& error) {
      // What is missing or unusable for one shape is so for all, and is said once.
      if (error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::cache ||
          error.kind() == ErrorKind::invalid_argument) {
        throw;
      }
      fmt::print(stderr, "hone: {}\n", error.what());
      status = kWorkFailed;
    }
  }
  if (options.json) {
    print_json({{"results", results}});
  } else if (!results.empty()) {
    table.print();
    if (devices.front() == DeviceId::host()) fmt::print("{}\n", kHostTimeNote);
  }
  return interrupted == 0 ? status : kWorkFailed;
}

}  // namespace hone::cli
