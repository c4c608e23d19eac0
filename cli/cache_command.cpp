#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/device.hpp"

namespace hone::cli {
namespace {

/// "NVIDIA H100 (sm_90, 132 SMs)" without the brackets.
std::string device_name(const Result& result) {
  return result.key.device.substr(0, result.key.device.rfind(" (sm_"));
}

bool has_fields(const Config& shape, const Config& wanted) {
  return std::all_of(wanted.begin(), wanted.end(), [&](const auto& field) {
    return std::any_of(shape.begin(), shape.end(), [&](const auto& given) {
      return equal_ignoring_case(given.first, field.first) &&
             equal_ignoring_case(to_string(given.second), to_string(field.second));
    });
  });
}

/// A misspelt field would just match nothing, so it is refused.
Config parse_filter(const std::string& text, const std::vector<const Op*>& ops) {
  std::vector<std::string> known;
  for (const Op* op : ops) {
    for (const Field& field : op->fields()) known.push_back(field.name);
  }
  Config filter = parse_assignments(text);
  for (const auto& field : filter) {
    const auto is_it = [&](const std::string& name) {
      return equal_ignoring_case(name, field.first);
    };
    if (std::none_of(known.begin(), known.end(), is_it)) {
      reject("unknown field {}. {}", quote(field.first), suggest(field.first, known));
    }
  }
  return filter;
}

std::vector<Result> matching_results(Cache& cache, const Options& options) {
  const std::vector<const Op*> ops = requested_ops(options);
  std::vector<Config> filters;
  for (const std::string& shape : options.shapes) filters.push_back(parse_filter(shape, ops));
  const std::string device =
      options.device.empty() ? "" : describe_device(requested_device(options)).key();

  std::vector<Result> results = cache.results("", device);
  std::erase_if(results, [&](const Result& result) {
    const auto is_op = [&](const Op* op) { return op->name() == result.key.op; };
    const auto fits = [&](const Config& filter) {
      return has_fields(parse_assignments(result.key.shape), filter);
    };
    return (!options.ops.empty() && std::none_of(ops.begin(), ops.end(), is_op)) ||
           (!filters.empty() && std::none_of(filters.begin(), filters.end(), fits));
  });
  if (results.empty() && !options.json) {
    fmt::print(stderr, "{} has no such results. `hone tune` adds them.\n", cache.path().string());
  }
  return results;
}

Json result_json(const Result& result) {
  return with_host_note({{"op", result.key.op},
                         {"device", device_name(result)},
                         {"shape", to_json(parse_assignments(result.key.shape))},
                         {"config", to_json(result.config)},
                         {"time_us", result.time_us},
                         {"default_time_us", or_null(result.default_time_us)},
                         {"libraries", result.provenance.libraries},
                         {"tuned_at", result.tuned_at}});
}

void note_host_times(const std::vector<Result>& results) {
  const std::string host = DeviceInfo::typical("host").key();
  if (std::any_of(results.begin(), results.end(),
                  [&](const Result& r) { return r.key.device == host; })) {
    fmt::print("{}\n", kHostTimeNote);
  }
}

std::string changes_from(const Config& winner, Config config) {
  std::erase_if(config, [&](const auto& entry) {
    const auto found = winner.find(entry.first);
    return found != winner.end() && found->second == entry.second;
  });
  return config.empty() ? "(the winner)" : to_string(config);
}

void print_result(const Result& result, std::vector<Trial> trials) {
  fmt::print("{} {} on {}\n", result.key.op, result.key.shape, result.key.device);
  fmt::print("  {} us; the default config takes {} us\n", format_us(result.time_us),
             format_us(result.default_time_us));
  fmt::print("  {}\n", to_string(result.config));
  fmt::print("  tuned at {} with {}\n\n", result.tuned_at, result.provenance.libraries);

  const auto time = [](const Trial& trial) {
    return trial.time_us.value_or(std::numeric_limits<double>::max());
  };
  std::stable_sort(trials.begin(), trials.end(),
                   [&](const Trial& a, const Trial& b) { return time(a) < time(b); });
  Table table({"time us", "status", "error/tolerance", "differs from the winner in"});
  for (const Trial& trial : trials) {
    std::string detail = changes_from(result.config, trial.config);
    if (!trial.message.empty()) detail += fmt::format(": {}", split(trial.message, '\n').front());
    table.add({format_us(trial.time_us), std::string(to_string(trial.status)),
               trial.error ? fmt::format("{:.2f}", *trial.error) : "-", detail});
  }
  table.print();
  fmt::print("\n");
}

}  // namespace

int list_cache(const Options& options) {
  Cache cache(options.cache);
  const std::vector<Result> results = matching_results(cache, options);
  Json listed = Json::array();
  Table table({"op", "shape", "device", "time us", "default us", "speed-up", "tuned at"});
  for (const Result& result : results) {
    listed.push_back(result_json(result));
    table.add({result.key.op, result.key.shape, device_name(result), format_us(result.time_us),
               format_us(result.default_time_us),
               format_speedup(result.default_time_us, result.time_us), result.tuned_at});
  }
  if (options.json) {
    print_json({{"results", listed}});
  } else if (!results.empty()) {
    table.print();
    note_host_times(results);
  }
  return kDone;
}

int show_cache(const Options& options) {
  Cache cache(options.cache);
  const std::vector<Result> results = matching_results(cache, options);
  if (!options.json) {
    for (const Result& result : results) print_result(result, cache.trials(result.run));
    note_host_times(results);
    return kDone;
  }
  Json shown = Json::array();
  for (const Result& result : results) {
    Json& trials = shown.emplace_back(result_json(result))["trials"] = Json::array();
    for (const Trial& trial : cache.trials(result.run)) trials.push_back(to_json(trial));
  }
  print_json({{"results", shown}});
  return kDone;
}

}  // namespace hone::cli
