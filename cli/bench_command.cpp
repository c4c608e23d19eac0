#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/request.hpp"
#include "core/config.hpp"
#include "core/text.hpp"
#include "tuner/bench.hpp"

namespace hone::cli {
namespace {

struct Row {
  Problem problem;
  BenchReport report;
};

using TimeOf = std::optional<double> BenchReport::*;

/// Nothing unless every row has the time.
std::optional<double> geomean(const std::vector<Row>& rows, TimeOf time) {
  double logs = 0;
  for (const Row& row : rows) {
    const std::optional<double> us = row.report.*time;
    if (!us) return std::nullopt;
    logs += std::log(*us);
  }
  return rows.empty() ? std::nullopt
                      : std::optional(std::exp(logs / static_cast<double>(rows.size())));
}

Json row_json(const Row& row, const DeviceInfo& device) {
  const BenchReport& report = row.report;
  Json stages = Json::array();
  for (const StageReport& stage : report.stages) {
    stages.push_back(
        {{"name", stage.name}, {"time_us", stage.time_us}, {"floor_us", or_null(stage.floor_us)}});
  }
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
               {"floor_us", or_null(report.floor_us)},
               {"workspace_bytes", report.workspace_bytes},
               {"compiles", report.compiles},
               {"stages", stages}};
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
  for (const auto& [problem, report] : rows) {
    table.add({problem.op().name(), brief_shape(problem),
               std::string(to_string(report.choice.origin)), format_us(report.time_us),
               format_us(report.default_time_us), format_us(report.baseline_time_us),
               format_us(report.floor_us), fmt::format("{:.2f}", report.verdict.error),
               format_bytes(report.workspace_bytes)});
  }
  if (rows.size() > 1) {
    const auto mean = [&](TimeOf time) { return format_us(geomean(rows, time)); };
    table.add({"geomean", "", "", mean(&BenchReport::time_us), mean(&BenchReport::default_time_us),
               mean(&BenchReport::baseline_time_us), mean(&BenchReport::floor_us)});
  }
  table.print();
}

void print_stages(const std::vector<Row>& rows) {
  Table table({"op", "shape", "stages: us (floor)"});
  for (const auto& [problem, report] : rows) {
    std::vector<std::string> parts;
    for (const StageReport& stage : report.stages) {
      const std::string floor =
          stage.floor_us ? fmt::format(" ({})", format_us(stage.floor_us)) : "";
      parts.push_back(fmt::format("{} {}{}", stage.name, format_us(stage.time_us), floor));
    }
    table.add(
        {problem.op().name(), brief_shape(problem), fmt::format("{}", fmt::join(parts, ", "))});
  }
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
  const std::vector<Problem> problems = requested_problems(options);
  std::optional<Config> pinned;
  if (!options.config.empty()) pinned = parse_assignments(options.config);
  Runtime runtime(requested_device(options), options.cache, std::chrono::seconds(30));
  const DeviceInfo& device = runtime.device().info();
  const std::optional<Ceilings> ceilings = measure_ceilings(runtime);

  int status = kDone;
  std::vector<Row> rows;
  for (const Problem& problem : problems) {
    fmt::print(stderr, "Checking and timing {} {}\n", problem.op().name(), brief_shape(problem));
    try {
      rows.push_back({problem, bench_problem(runtime, problem, pinned, ceilings)});
      if (rows.back().report.verdict.passed()) continue;
      fmt::print(stderr, "hone: the result is wrong: {}\n", rows.back().report.verdict.problem);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      fmt::print(stderr, "hone: {}\n", error.what());
    }
    status = kWorkFailed;
  }
  if (options.json) {
    print_rows_as_json(rows, device);
  } else if (!rows.empty()) {
    print_totals(rows);
    print_stages(rows);
    print_device(device, ceilings);
  }
  return status;
}

}  // namespace hone::cli
