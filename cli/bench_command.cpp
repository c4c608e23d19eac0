#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/regressions.hpp"
#include "cli/request.hpp"
#include "core/config.hpp"
#include "core/text.hpp"
#include "hone/catalog.hpp"
#include "tuner/bench.hpp"

namespace hone::cli {
namespace {

struct Row {
  Problem problem;
  BenchReport report;
  int weight;
};

using TimeOf = std::optional<double> BenchReport::*;

/// Nothing unless every row has the time.
std::optional<double> geomean(const std::vector<Row>& rows, TimeOf time) {
  double logs = 0;
  int weights = 0;
  for (const Row& row : rows) {
    const std::optional<double> us = row.report.*time;
    if (!us) return std::nullopt;
    logs += row.weight * std::log(*us);
    weights += row.weight;
  }
  return rows.empty() ? std::nullopt : std::optional(std::exp(logs / weights));
}

Json row_json(const Row& row, const DeviceInfo& device) {
  const BenchReport& report = row.report;
  Json stages = Json::array();
  for (const StageReport& stage : report.stages) {
    stages.push_back({{"name", stage.name},
                      {"time_us", stage.time_us},
                      {"floor_us", or_null(stage.roofline_us)}});
  }
  Json baselines = Json::object();
  for (const auto& [name, us] : report.baselines) baselines[name] = us;
  Json json = {{"op", row.problem.op().name()},
               {"device", device.name},
               {"shape", to_json(row.problem.values())},
               {"config", to_json(report.choice.config)},
               {"origin", to_string(report.choice.origin)},
               {"status", report.verdict.passed() ? "ok" : "wrong"},
               {"error", report.verdict.error},
               {"time_us", or_null(report.time_us)},
               {"default_time_us", or_null(report.default_time_us)},
               {"baseline_time_us", or_null(report.baseline_time_us)},
               {"baselines_us", baselines},
               {"floor_us", or_null(report.roofline_us)},
               {"weight", row.weight},
               {"workspace_bytes", report.workspace_bytes},
               {"compiles", report.compiles},
               {"stages", stages}};
  if (report.dispatch_us)
    json.update(
        {{"dispatch_us", *report.dispatch_us}, {"bare_launch_us", or_null(report.bare_launch_us)}});
  if (!report.verdict.passed()) json["message"] = report.verdict.problem;
  return with_host_note(json);
}

void print_rows_as_json(const std::vector<Row>& rows, const DeviceInfo& device) {
  Json results = Json::array();
  for (const Row& row : rows) results.push_back(row_json(row, device));
  print_json({{"results", results}, {"geomean_us", or_null(geomean(rows, &BenchReport::time_us))}});
}

void print_totals(const std::vector<Row>& rows) {
  Table table({"op", "shape", "config", "time us", "default us", "baseline us", "floor us",
               "error/tolerance", "workspace"});
  for (const auto& [problem, report, weight] : rows) {
    table.add({problem.op().name(), brief_shape(problem),
               std::string(to_string(report.choice.origin)), format_us(report.time_us),
               format_us(report.default_time_us), format_us(report.baseline_time_us),
               format_us(report.roofline_us), fmt::format("{:.2f}", report.verdict.error),
               format_bytes(report.workspace_bytes)});
  }
  if (rows.size() > 1) {
    const auto mean = [&](TimeOf time) { return format_us(geomean(rows, time)); };
    const bool is_weighted =
        std::any_of(rows.begin(), rows.end(), [](const Row& row) { return row.weight != 1; });
    table.add({is_weighted ? "weighted geomean" : "geomean", "", "", mean(&BenchReport::time_us),
               mean(&BenchReport::default_time_us), mean(&BenchReport::baseline_time_us),
               mean(&BenchReport::roofline_us)});
  }
  table.print();
}

void print_stages(const std::vector<Row>& rows) {
  Table table({"op", "shape", "stages: us (floor)", "baselines: us"});
  for (const auto& [problem, report, weight] : rows) {
    std::vector<std::string> parts;
    for (const StageReport& stage : report.stages) {
      const std::string roofline =
          stage.roofline_us ? fmt::format(" ({})", format_us(stage.roofline_us)) : "";
      parts.push_back(fmt::format("{} {}{}", stage.name, format_us(stage.time_us), roofline));
    }
    std::vector<std::string> baselines;
    for (const auto& [name, us] : report.baselines) {
      baselines.push_back(fmt::format("{} {}", name, format_us(us)));
    }
    table.add({problem.op().name(), brief_shape(problem), fmt::format("{}", fmt::join(parts, ", ")),
               fmt::format("{}", fmt::join(baselines, ", "))});
  }
  fmt::print("\n");
  table.print();
}

void print_overheads(const std::vector<Row>& rows) {
  Table table({"op", "shape", "host us for a call", "for cuLaunchKernel alone"});
  for (const auto& [problem, report, weight] : rows)
    table.add({problem.op().name(), brief_shape(problem), format_us(report.dispatch_us),
               format_us(report.bare_launch_us)});
  fmt::print("\n");
  table.print();
}

void print_device(const DeviceInfo& device, const std::optional<Ceilings>& ceilings) {
  if (device.is_host) return fmt::print("\n{}\n", kHostTimeNote);
  if (!ceilings)
    return fmt::print("\n{}. It had too little free memory to measure floors.\n", device.name);
  fmt::print("\n{}. Floors are from its measured {:.2f} TB/s and {:.0f} TFLOP/s.\n", device.name,
             ceilings->bytes_per_us / 1e6, ceilings->flops_per_us / 1e6);
}

}  // namespace

int bench(const Options& options) {
  const std::vector<Case> cases = requested_cases(options);
  BenchOptions settings{.times_baselines = !options.no_baselines};
  if (!options.config.empty()) settings.pinned = parse_assignments(options.config);
  if (options.overhead) settings.find_op = find_op;
  std::optional<EarlierTimes> earlier;
  if (!options.against.empty()) {
    std::vector<Problem> problems;
    std::transform(cases.begin(), cases.end(), std::back_inserter(problems),
                   [](const Case& each) { return each.problem; });
    earlier.emplace(options, problems, describe_device(requested_device(options)));
  }
  // Its checks must be compiled, so it is never frozen.
  Runtime runtime(requested_device(options),
                  {.cache = options.cache, .patience = std::chrono::seconds(30)});
  const DeviceInfo& device = runtime.device().info();
  settings.ceilings = measure_ceilings(runtime);

  int status = kDone;
  std::vector<Row> rows;
  for (const auto& [problem, weight] : cases) {
    fmt::print(stderr, "Checking and timing {} {}\n", problem.op().name(), brief_shape(problem));
    try {
      rows.push_back({problem, bench_problem(runtime, problem, settings), weight});
      const BenchReport& report = rows.back().report;
      if (!report.verdict.passed()) {
        fmt::print(stderr, "hone: the result is wrong: {}\n", report.verdict.problem);
      } else if (!earlier || !earlier->reports_regression(problem, *report.time_us)) {
        continue;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory && error.kind() != ErrorKind::tuning) throw;
      fmt::print(stderr, "hone: {}\n", error.what());
    }
    status = kWorkFailed;
  }
  if (options.json) {
    print_rows_as_json(rows, device);
  } else if (!rows.empty()) {
    print_totals(rows);
    print_stages(rows);
    if (options.overhead) print_overheads(rows);
    print_device(device, settings.ceilings);
  }
  return status;
}

}  // namespace hone::cli
