// hone cache list, show and explain.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/range_view.hpp"
#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/files.hpp"

namespace hone::cli {
namespace {

Json result_json(const Result& result, const Appraiser::Appraisal& appraisal) {
  Json json = {{"op", result.key.op_name()},
               {"device", device_name(result.key)},
               {"shape", to_json(parse_assignments(result.key.shape))},
               {"config", to_json(result.config)},
               {"time_us", result.time_us},
               {"default_time_us", or_null(result.default_time_us)},
               {"floor_us", or_null(result.roofline_us)},
               {"status", appraisal.status},
               {"libraries", result.provenance.libraries},
               {"tuned_at", result.tuned_at}};
  if (!appraisal.reason.empty()) json["reason"] = appraisal.reason;
  if (!appraisal.sources.empty()) json["current_sources"] = appraisal.sources.front();
  if (!result.manifest.empty()) json["manifest"] = result.manifest;
  return with_host_note(std::move(json));
}

void end_listing(const Cache& cache, const std::vector<Result>& results,
                 const std::vector<Range>& ranges) {
  if (results.empty() && ranges.empty())
    fmt::print(stderr, "{} has no such results. `hone tune` adds them.\n", cache.path().string());
  const auto is_host = [](const auto& record) { return record.key.device == "host"; };
  if (std::ranges::any_of(results, is_host) || std::ranges::any_of(ranges, is_host))
    fmt::print("{}\n", kHostTimeNote);
}

void print_listing(const Json& results, const std::vector<Range>& ranges, Appraiser& appraiser) {
  Json whole = {{"results", results}};
  for (const Range& range : ranges) {
    const Appraiser::Appraisal appraisal = appraiser.appraise(range);
    Json& json = whole["ranges"].emplace_back(range_json(range));
    json["status"] = appraisal.status;
    if (!appraisal.reason.empty()) json["reason"] = appraisal.reason;
    if (!appraisal.sources.empty()) json["current_sources"] = appraisal.sources;
  }
  print_json(whole);
}

/// A range has no one time or config, so those cells are blank.
std::vector<std::string> range_row(const Range& range, Appraiser& appraiser, bool is_csv) {
  const std::optional<Problem> example =
      appraiser.problem_of(range.result_of(0).key, range.manifest);
  std::vector<std::string> row = {range.key.op_name(),
                                  is_csv ? range.key.shape : brief_range(example, range.key.shape),
                                  device_name(range.key),
                                  "-",
                                  "-",
                                  is_csv ? "-" : format_speedup(mean_speedup(range), 1),
                                  appraiser.appraise(range).status,
                                  range.tuned_at};
  if (is_csv) row.emplace_back("-");
  return row;
}

/// Trials are compared with the winner's own trial, since the race timed it apart from them.
std::string why_it_lost(const Trial& trial, const Result& result,
                        const std::vector<Trial>& trials) {
  if (trial.config == result.config) return "it won";
  if (!trial.message.empty() || !trial.time_us)
    return std::string(split(trial.message, '\n').front());
  const auto winner = std::find_if(trials.begin(), trials.end(), [&](const Trial& other) {
    return other.config == result.config;
  });
  const double ratio =
      *trial.time_us /
      (winner == trials.end() ? result.time_us : winner->time_us.value_or(result.time_us));
  return ratio > 1.0005 ? fmt::format("{:.1f}% slower", 100 * (ratio - 1))
                        : "not clearly faster when raced, or not among the finalists";
}

void print_result(const Result& result, const Appraiser::Appraisal& appraisal,
                  const std::vector<Trial>& trials) {
  fmt::print("{} {} on {}\n", result.key.op_name(), result.key.shape, result.key.device);
  fmt::print("  {} us; the default config takes {} us\n  {}\n", format_us(result.time_us),
             format_us(result.default_time_us), to_string(result.config));
  fmt::print("  tuned at {} with {}\n", result.tuned_at, result.provenance.libraries);
  fmt::print("  {}{}{}\n\n", appraisal.status, appraisal.reason.empty() ? "" : ": ",
             appraisal.reason);
  if (trials.empty()) return fmt::print("  The cache does not have its trials.\n\n");
  Table table({"time us", "spread", "status", "error/tolerance", "differs from the winner in",
               "why it lost"});
  for (const Trial& trial : ranked(trials)) {
    table.add({format_us(trial.time_us),
               trial.spread && trial.time_us ? fmt::format("{:.1f}%", 100 * *trial.spread) : "-",
               std::string(to_string(trial.status)),
               trial.error ? fmt::format("{:.2f}", *trial.error) : "-",
               changes_from(result.config, trial.config), why_it_lost(trial, result, trials)});
  }
  table.print();
  fmt::print("\n");
}

int list_misses(Cache& cache, const Options& options) {
  const KeyFilter passes(options);
  Json listed = Json::array();
  Table table({"op", "shape", "device", "calls", "last_seen"});
  for (const Miss& miss : cache.misses()) {
    if (!passes(miss.key, miss.manifest)) continue;
    listed.push_back({{"op", miss.key.op_name()},
                      {"device", device_name(miss.key)},
                      {"shape", to_json(parse_assignments(miss.key.shape))},
                      {"calls", miss.calls},
                      {"last_seen", miss.last_seen}});
    table.add({miss.key.op_name(), miss.key.shape, device_name(miss.key),
               std::to_string(miss.calls), miss.last_seen});
  }
  options.json  ? print_json({{"results", listed}})
  : options.csv ? table.print_csv()
                : table.print();
  return kDone;
}

bool has_results_near(const Op& op, const Config& values, const DeviceInfo& device,
                      Layers& layers) try {
  return !layers.near(Problem::parse(op, to_string(values)), device).empty();
} catch (const Error&) {
  return false;  // The op does not take these values together.
}

/// Adds the results that were not even looked at, because their device or a choice differs.
void add_distant_reasons(Decision& decision, const Problem& problem, const DeviceInfo& device,
                         Layers& layers) {
  if (is_tuned(decision.choice.origin) || decision.choice.origin == Origin::sibling) return;
  for (const Layers::Found& found : layers.on_other_devices(problem, device)) {
    decision.reasons.push_back(
        fmt::format("This shape has a result ({}), but its device is {}, not {}", found.source,
                    found.result.key.device, device.key()));
  }
  if (decision.choice.origin != Origin::fallback) return;
  for (const Field& field : problem.op().fields()) {
    for (const std::string& choice : field.choices) {
      Config values = problem.values();
      if (std::exchange(values.at(field.name), choice) == Value(choice)) continue;
      if (!has_results_near(problem.op(), values, device, layers)) continue;
      decision.reasons.push_back(
          fmt::format("There are results whose {} is {}, but here it is {}, and that must match",
                      field.name, choice, problem.choice(field.name)));
    }
  }
  if (decision.reasons.empty())
    decision.reasons.push_back(
        fmt::format("No cache has a result for this op on the device {}", device.key()));
}

void print_remedy(const Problem& problem, Origin origin, const Options& options) {
  const std::string device = options.device.empty() ? "" : " --device " + options.device;
  if (origin == Origin::stale)
    return fmt::print("  `hone tune --stale{}` would renew it.\n", device);
  const Op& op = problem.op();
  fmt::print("  `hone tune {} --shape {}{}` would tune it.\n",
             op.manifest().empty() ? op.name() : op.manifest(), brief_shape(problem), device);
}

}  // namespace

int list_cache(const Options& options) {
  expect_cache(options);
  Cache cache(options.cache);
  if (options.misses) return list_misses(cache, options);
  const std::vector<Result> results = matching_results(cache, options);
  Appraiser appraiser;
  Json listed = Json::array();
  Table table(options.csv
                  ? std::vector<std::string>{"op", "shape", "device", "time_us", "default_time_us",
                                             "floor_us", "status", "tuned_at", "config"}
                  : std::vector<std::string>{"op", "shape", "device", "time us", "default us",
                                             "speed-up", "status", "tuned at"});
  for (const Result& result : results) {
    const Appraiser::Appraisal appraisal = appraiser.appraise(result);
    if (options.json) {
      listed.push_back(result_json(result, appraisal));
    } else if (options.csv) {
      table.add({result.key.op_name(), result.key.shape, device_name(result.key),
                 format_us(result.time_us), format_us(result.default_time_us),
                 format_us(result.roofline_us), appraisal.status, result.tuned_at,
                 to_string(result.config)});
    } else {
      table.add({result.key.op_name(),
                 brief_shape(appraiser.problem_of(result.key, result.manifest), result.key.shape),
                 device_name(result.key), format_us(result.time_us),
                 format_us(result.default_time_us),
                 format_speedup(result.default_time_us, result.time_us), appraisal.status,
                 result.tuned_at});
    }
  }
  const std::vector<Range> ranges = matching_ranges(cache, options);
  if (options.json) {
    print_listing(listed, ranges, appraiser);
    return kDone;
  }
  for (const Range& range : ranges) table.add(range_row(range, appraiser, options.csv));
  if (options.csv) {
    table.print_csv();
  } else {
    if (!results.empty() || !ranges.empty()) table.print();
    end_listing(cache, results, ranges);
  }
  return kDone;
}

int show_cache(const Options& options) {
  expect_cache(options);
  Cache cache(options.cache);
  const std::vector<Result> results = matching_results(cache, options);
  Appraiser appraiser;
  Json shown = Json::array();
  for (const Result& result : results) {
    const std::vector<Trial> trials = cache.trials(result.run);
    if (!options.json) {
      print_result(result, appraiser.appraise(result), trials);
      continue;
    }
    Json& listed = shown.emplace_back(result_json(result, appraiser.appraise(result)))["trials"] =
        Json::array();
    for (const Trial& trial : ranked(trials))
      listed.emplace_back(to_json(trial))["verdict"] = why_it_lost(trial, result, trials);
  }
  const std::vector<Range> ranges = matching_ranges(cache, options);
  if (options.json) {
    print_listing(shown, ranges, appraiser);
    return kDone;
  }
  for (const Range& range : ranges) {
    const Appraiser::Appraisal appraisal = appraiser.appraise(range);
    fmt::print("{} {} on {}\n  tuned at {}\n  {}{}{}\n", range.key.op_name(), range.key.shape,
               range.key.device, range.tuned_at, appraisal.status,
               appraisal.reason.empty() ? "" : ": ", appraisal.reason);
    print_range(range);
  }
  end_listing(cache, results, ranges);
  return kDone;
}

int explain_choice(const Options& options) {
  const std::vector<Problem> problems = requested_problems(options);
  const DeviceInfo device = describe_device(requested_device(options));
  Cache(options.cache)
      .misses();  // Dispatch would go on without an unusable cache, but here it is news.
  Layers layers({.cache = options.cache, .frozen = is_frozen_by_environment()});
  KernelStore kernels(device, &layers);
  const Freshness freshness = freshness_for(device, kernels.compiler_version(), &kernels);
  Json explained = Json::array();
  for (const Problem& problem : problems) {
    Decision decision = choose_config(problem, layers, freshness, &kernels);
    add_distant_reasons(decision, problem, device, layers);
    if (!options.cache.empty() && !is_there(layers.own_path()))
      decision.reasons.push_back("There is no cache at " + layers.own_path().string());
    const auto& [config, origin, tuned_shape, source] = decision.choice;
    explained.push_back({{"op", problem.op().name()},
                         {"device", device.name},
                         {"shape", to_json(problem.values())},
                         {"config", to_json(config)},
                         {"origin", to_string(origin)},
                         {"tuned_shape", tuned_shape},
                         {"source", source},
                         {"reasons", decision.reasons}});
    if (decision.range) explained.back()["range"] = range_json(*decision.range);
    if (options.json) continue;
    fmt::print("{} {} on {}\n  config: {}\n  origin: {}{}\n", problem.op().name(),
               brief_shape(problem), device.name, to_string(config), to_string(origin),
               source.empty() ? "" : " (" + source + ")");
    for (const std::string& reason : decision.reasons) fmt::print("  {}.\n", reason);
    if (decision.range) print_range(*decision.range);
    if (!is_tuned(origin)) print_remedy(problem, origin, options);
  }
  if (options.json) print_json({{"results", explained}});
  return kDone;
}

}  // namespace hone::cli
