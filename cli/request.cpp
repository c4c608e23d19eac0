#include "cli/request.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "templates/builtin_ops.hpp"

namespace hone::cli {

std::vector<const Op*> requested_ops(const Options& options) {
  std::vector<const Op*> ops;
  for (const std::string& name : options.ops) ops.push_back(&builtin_ops().at(name));
  if (ops.empty()) {
    for (const auto& op : builtin_ops().all()) ops.push_back(op.get());
  }
  return ops;
}

std::vector<Problem> requested_problems(const Options& options) {
  if (options.ops.empty() && !options.shapes.empty())
    reject("--shape needs an op. `hone ops` lists them");
  // The host device would take hours over shapes that are meant for a GPU.
  const char* usual_suite = requested_device(options) == DeviceId::host() ? "small" : "standard";
  std::vector<Problem> problems;
  const auto add = [&](const Problem& problem) {
    if (std::find(problems.begin(), problems.end(), problem) == problems.end()) {
      problems.push_back(problem);
    }
  };
  for (const Op* op : requested_ops(options)) {
    for (const std::string& shape : options.shapes) add(Problem::parse(*op, shape));
    if (options.suite.empty() && !options.shapes.empty()) continue;
    for (const Problem& problem : op->suite(options.suite.empty() ? usual_suite : options.suite))
      add(problem);
  }
  return problems;
}

DeviceId requested_device(const Options& options) {
  return options.device.empty() ? DeviceId::cuda() : DeviceId::parse(options.device);
}

Seconds parse_duration(std::string_view option, std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits = {
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  constexpr double kLongestSeconds = 1e7;
  text = trim(text);
  double number = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  for (const auto& [unit, scale] : kUnits) {
    const double seconds = number * scale;
    if (equal_ignoring_case(trim(text.substr(end - text.data())), unit) && seconds > 0 &&
        seconds <= kLongestSeconds) {
      return Seconds(seconds);
    }
  }
  reject("{} must be a time above zero and under 100 days, such as 500ms, 60s or 2m, but is {}",
         option, quote(text));
}

}  // namespace hone::cli
