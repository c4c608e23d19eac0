#include "cli/request.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "templates/builtin_ops.hpp"

namespace hone::cli {
namespace {

std::optional<std::string> requested_suite(const Options& options) {
  if (!options.suite.empty()) return options.suite;
  if (!options.shapes.empty()) return std::nullopt;
  // The host device would take hours over shapes that are meant for a GPU.
  return requested_device(options) == DeviceId::host() ? "small" : "standard";
}

/// A shape such as "accuracy=fast", which names no size, is a variant of the whole suite.
bool is_variant(const Op& op, const std::string& shape) {
  const Config given = parse_assignments(shape);
  return !given.empty() && std::all_of(given.begin(), given.end(), [&](const auto& entry) {
    return std::any_of(op.fields().begin(), op.fields().end(), [&](const Field& field) {
      const bool is_size = field.kind == Field::Kind::size || field.kind == Field::Kind::constant;
      return !is_size && equal_ignoring_case(field.name, entry.first);
    });
  });
}

Problem varied(const Problem& problem, const std::string& variant) {
  Config values = problem.values();
  for (const auto& [name, value] : parse_assignments(variant)) {
    std::erase_if(values,
                  [&key = name](const auto& old) { return equal_ignoring_case(old.first, key); });
    values.emplace(name, value);
  }
  return Problem::parse(problem.op(), to_string(values));
}

}  // namespace

std::vector<const Op*> requested_ops(const Options& options) {
  std::vector<const Op*> ops;
  for (const std::string& name : options.ops) {
    // "rwkv7" stands for all that are named "rwkv7.something".
    const std::size_t before = ops.size();
    for (const auto& op : builtin_ops().all()) {
      if (equal_ignoring_case(split(op->name(), '.').front(), name)) ops.push_back(op.get());
    }
    if (ops.size() == before) ops.push_back(&builtin_ops().at(name));
  }
  if (ops.empty()) {
    for (const auto& op : builtin_ops().all()) ops.push_back(op.get());
  }
  return ops;
}

std::vector<Case> requested_cases(const Options& options) {
  if (options.ops.empty() && !options.shapes.empty())
    reject("--shape needs an op. `hone ops` lists them");
  std::vector<Case> cases;
  const auto add = [&](const Problem& problem, int weight) {
    const auto is_same = [&](const Case& other) { return other.problem == problem; };
    if (std::none_of(cases.begin(), cases.end(), is_same)) cases.push_back({problem, weight});
  };
  const std::optional<std::string> name = requested_suite(options);
  for (const Op* op : requested_ops(options)) {
    std::vector<std::string> variants;
    for (const std::string& shape : options.shapes) {
      if (name && is_variant(*op, shape)) {
        variants.push_back(shape);
      } else {
        add(Problem::parse(*op, shape), 1);
      }
    }
    if (!name || (options.ops.size() != 1 && !op->has_suite(*name))) continue;
    const Suite& suite = op->suite_named(*name);
    for (std::size_t i = 0; i < std::max<std::size_t>(variants.size(), 1) * suite.shapes.size();
         ++i) {
      const std::size_t at = i % suite.shapes.size();
      const Problem problem = Problem::parse(*op, suite.shapes[at]);
      add(variants.empty() ? problem : varied(problem, variants[i / suite.shapes.size()]),
          suite.weights.empty() ? 1 : suite.weights[at]);
    }
  }
  if (cases.empty()) reject("none of the ops has a suite {}. `hone ops` lists them", quote(*name));
  return cases;
}

std::vector<Problem> requested_problems(const Options& options) {
  std::vector<Problem> problems;
  for (const Case& each : requested_cases(options)) problems.push_back(each.problem);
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
