#include "cli/regressions.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone::cli {

EarlierTimes::EarlierTimes(const Options& options, const std::vector<Problem>& problems,
                           const DeviceInfo& device)
    : file_(options.against) {
  const std::optional<double> slack = parse_quantity(options.slack, {{"%", 0.01}});
  if (!slack) reject("--slack must be a percentage such as 5%, but is {}", quote(options.slack));
  slack_ = *slack;

  const Json json = parse_json(read_text(file_, 1 << 28), file_);
  if (!json.contains("results") || !json["results"].is_array())
    reject("{} has no \"results\". Write it with `hone bench --json`", file_);
  std::map<std::string, const Op*> ops;
  for (const Problem& problem : problems) ops.emplace(problem.op().name(), &problem.op());
  for (const Json& row : json["results"]) {
    const auto words = [&](const char* key) {
      return row.contains(key) && row[key].is_string() ? row[key].get<std::string>() : "";
    };
    const ResultKey key{words("op"), words("device")};
    const auto op = ops.find(key.op_name());
    if (op == ops.end() || device_name(key) != device.name || !row.contains("shape") ||
        !row.value("time_us", Json()).is_number())
      continue;
    try {
      times_[{op->first,
              Problem::parse(*op->second, to_string(to_config(row["shape"]))).to_string()}] =
          row["time_us"];
    } catch (const Error& error) {
      reject("{}: {}", file_, error.what());
    }
  }
  if (std::none_of(problems.begin(), problems.end(),
                   [&](const Problem& problem) { return time_us(problem); })) {
    reject("{} has no time for any of these shapes on {}, so nothing could be compared", file_,
           device.name);
  }
}

std::optional<double> EarlierTimes::time_us(const Problem& problem) const {
  const auto found = times_.find({problem.op().name(), problem.to_string()});
  return found == times_.end() ? std::nullopt : std::optional(found->second);
}

bool EarlierTimes::reports_regression(const Problem& problem, double now_us) const {
  const std::string title = fmt::format("{} {}", problem.op().name(), brief_shape(problem));
  const std::optional<double> before = time_us(problem);
  if (!before) fmt::print(stderr, "hone: warning: {} has no time for {}\n", file_, title);
  if (!before || now_us <= *before * (1 + slack_)) return false;
  fmt::print(stderr,
             "hone: regression: {} takes {} us, which is {:.1f}% more than the {} us in {}\n",
             title, format_us(now_us), 100 * (now_us / *before - 1), format_us(before), file_);
  return true;
}

}  // namespace hone::cli
