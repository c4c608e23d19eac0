#include <algorithm>

#include "cli/output.hpp"
#include "cli/report/charts.hpp"
#include "cli/report/range_section.hpp"
#include "cli/stored.hpp"
#include "embedded/report_files.hpp"

namespace hone::cli {
namespace {

// A page with more takes a browser too long.
constexpr std::size_t kMostRows = 5000;
constexpr int kMostSections = 200;

double speedup_of(const Result& result) {
  return result.default_time_us.value_or(0) / std::max(result.time_us, 1e-9);
}

std::string summary_row(const Result& result, const std::string& title, const std::string& status,
                        double most_speedup) {
  const double roofline_share = result.roofline_us.value_or(0) / std::max(result.time_us, 1e-9);
  return fmt::format(
      R"(<tr><td>{}</td><td>{}</td><td class="number">{}</td><td>{}</td><td>{}</td><td class="{}">{}</td></tr>)"
      "\n",
      title, escape_html(device_name(result.key)), format_us(result.time_us),
      result.default_time_us
          ? html_bar(speedup_of(result) / most_speedup, fmt::format("{:.2f}×", speedup_of(result)))
          : "–",
      result.roofline_us
          ? html_bar(roofline_share, fmt::format("{:.0f}%", 100 * roofline_share), "floor")
          : "–",
      status, status);
}

std::string section(int number, const Result& result, const std::string& title,
                    const std::vector<Trial>& trials) {
  const auto winner = std::find_if(trials.begin(), trials.end(), [&](const Trial& trial) {
    return trial.config == result.config;
  });
  const bool has_stages = winner != trials.end() && !winner->stages_us.empty();
  std::string config = escape_html(to_string(result.config));
  std::replace(config.begin(), config.end(), ',', ' ');
  return fmt::format(
      R"(<section id="r{}"><h2>{}</h2><p>{} µs on {} with {}</p><div class="panels">
<div><h3>Search progress, in µs (failed trials in red)</h3>{}</div>
<div><h3>Each parameter's effect: its values' best times over the best</h3>{}</div>
<div><h3>Time by stage</h3>{}</div></div></section>
)",
      number, title, format_us(result.time_us), escape_html(device_name(result.key)), config,
      progress_chart(trials), effects_chart(trials, result.config),
      stages_chart(has_stages ? winner->stages_us
                              : std::map<std::string, double>{{"all", result.time_us}}));
}

std::string page(Cache& cache, std::vector<Result> results, const std::vector<Range>& ranges) {
  std::string notes = fmt::format(
      "{} results. The floor is the least time that an op's bytes and flops allow at the device's "
      "measured rates.",
      results.size());
  if (results.size() > kMostRows)
    notes +=
        fmt::format(" Only the first {} are shown; name an op or a shape for others.", kMostRows);
  results.resize(std::min(results.size(), kMostRows));
  if (!ranges.empty()) notes += fmt::format(" {} ranges follow the table.", ranges.size());
  const auto is_host = [](const auto& record) { return record.key.device == "host"; };
  if (std::ranges::any_of(results, is_host) || std::ranges::any_of(ranges, is_host))
    notes += fmt::format(" {}", kHostTimeNote);
  std::stable_sort(results.begin(), results.end(), [](const Result& a, const Result& b) {
    return std::tie(a.key.op, a.key.device, a.time_us) <
           std::tie(b.key.op, b.key.device, b.time_us);
  });

  double most_speedup = 1;
  for (const Result& result : results) most_speedup = std::max(most_speedup, speedup_of(result));
  Appraiser appraiser;
  std::string rows;
  std::string sections;
  for (const Range& range : ranges)
    sections += range_section(range, appraiser.appraise(range).status);
  int count = 0;
  for (const Result& result : results) {
    std::string title = escape_html(
        result.key.op_name() + " " +
        brief_shape(appraiser.problem_of(result.key, result.manifest), result.key.shape));
    if (const std::vector<Trial> trials =
            count < kMostSections ? cache.trials(result.run) : std::vector<Trial>();
        !trials.empty()) {
      sections += section(++count, result, title, trials);
      title = fmt::format(R"(<a href="#r{}">{}</a>)", count, title);
    }
    rows += summary_row(result, title, appraiser.appraise(result).status, most_speedup);
  }
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>hone tuning report</title><style>{}</style></head><body>
<h1>hone tuning report</h1><p>{}</p>
<div class="summary"><table><tr><th>problem</th><th>device</th><th class="number">µs</th><th>speed-up over the default</th><th>share of the floor</th><th>status</th></tr>
{}</table></div>
{}</body></html>
)",
                     embedded::report_files().front().text, escape_html(notes), rows, sections);
}

}  // namespace

int write_report(const Options& options) {
  require_cache(options);
  Cache cache(options.cache);
  const std::string file = options.output.empty() ? "hone-report.html" : options.output;
  write_output(file, page(cache, matching_results(cache, options), matching_ranges(cache, options)),
               cache.path());
  if (file != "-") fmt::print("{}\n", file);
  return kDone;
}

}  // namespace hone::cli
