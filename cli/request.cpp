#include "cli/request.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "catalog/registry.hpp"
#include "catalog/shapes_file.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/device.hpp"
#include "templates/builtin_ops.hpp"

namespace hone::cli {
namespace {

std::optional<std::string> requested_suite(const Options& options) {
  if (!options.suite.empty()) return options.suite;
  if (!options.shapes.empty() || !options.shape_files.empty()) return std::nullopt;
  // The host device would take hours over shapes that are meant for a GPU.
  return equal_ignoring_case(options.device.substr(0, 4), "host") ? "small" : "standard";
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

void add_suite(const Op& op, const std::string& name, const std::vector<std::string>& variants,
               std::vector<Case>& cases) {
  const Suite& suite = op.suite_named(name);
  for (const std::string& variant : variants.empty() ? std::vector<std::string>{""} : variants) {
    for (std::size_t at = 0; at < suite.shapes.size(); ++at) {
      cases.push_back({varied(Problem::parse(op, suite.shapes[at]), variant),
                       suite.weights.empty() ? 1 : suite.weights[at]});
    }
  }
}

void add_cases_of(const Op& op, const Options& options, bool needs_suite,
                  std::vector<Case>& cases) {
  std::optional<std::string> suite = requested_suite(options);
  std::vector<std::string> variants;
  for (const std::string& shape : options.shapes) {
    if (suite && is_variant(op, shape)) {
      variants.push_back(shape);
    } else {
      cases.push_back({Problem::parse(op, shape), 1});
    }
  }
  if (suite && op.suites().empty()) {
    if (op.fields().empty() || options.takes_example) return cases.push_back({op.example(), 1});
    reject("{} has no suites, so it needs a shape, as in --shape {}", op.name(),
           op.example().to_string());
  }
  if (suite && options.suite.empty() && !op.has_suite(*suite)) suite = op.suites().front().name;
  if (suite && (needs_suite || op.has_suite(*suite))) add_suite(op, *suite, variants, cases);
}

}  // namespace

std::vector<const Op*> requested_ops(const Options& options) {
  std::vector<const Op*> ops;
  for (const std::string& name : options.ops) {
    if (name.find('=') != std::string::npos && !names_a_manifest(name))
      reject("{} is not an op. A shape follows --shape, with commas and no spaces", quote(name));
    // "family" stands for all that are named "family.something".
    const std::size_t before = ops.size();
    for (const auto& op : builtin_ops().all()) {
      if (equal_ignoring_case(split(op->name(), '.').front(), name)) ops.push_back(op.get());
    }
    if (ops.size() == before) ops.push_back(&find_op(name));
  }
  if (ops.empty()) {
    for (const auto& op : builtin_ops().all()) ops.push_back(op.get());
  }
  return ops;
}

std::vector<Case> requested_cases(const Options& options) {
  if (options.ops.empty() && !options.shapes.empty())
    reject("--shape needs an op. `hone ops` lists them");
  const std::vector<const Op*> ops = requested_ops(options);
  std::vector<Case> cases;
  for (const Op* op : ops) add_cases_of(*op, options, ops.size() == 1, cases);
  for (const std::string& file : options.shape_files) {
    const ShapeList list = read_shapes(file, options.ops.empty() ? std::vector<const Op*>() : ops);
    for (const std::string& warning : list.warnings)
      fmt::print(stderr, "hone: warning: {}\n", warning);
    for (const Problem& problem : list.problems) cases.push_back({problem, 1});
  }
  if (cases.empty())
    reject("none of the ops has a suite {}. `hone ops` lists them", quote(options.suite));
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(cases, [&](const Case& each) {
    return !seen.emplace(each.problem.op().key(), each.problem.to_string()).second;
  });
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

DeviceInfo target_device(const Options& options) {
  if (!options.arch.empty()) return DeviceInfo::typical(options.arch);
  if (!options.device.empty()) return describe_device(requested_device(options));
  try {
    return describe_device(DeviceId::cuda());
  } catch (const Error&) {
    reject("there is no GPU here to take the architecture from. Name one, as in --arch sm_90a");
  }
}

Strategy requested_strategy(const Options& options) {
  if (options.strategy == "random") return Strategy::random;
  return options.strategy == "exhaustive" ? Strategy::exhaustive : Strategy::guided;
}

std::optional<double> parse_quantity(
    std::string_view text, std::initializer_list<std::pair<std::string_view, double>> units) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  for (const auto& [unit, scale] : units) {
    if (error == std::errc() && number >= 0 &&
        equal_ignoring_case(trim(text.substr(end - text.data())), unit))
      return number * scale;
  }
  return std::nullopt;
}

Seconds parse_duration(std::string_view option, std::string_view text, bool may_be_zero) {
  constexpr double kLongestSeconds = 1e9;
  const std::optional<double> seconds = parse_quantity(text, {{"", 1},
                                                              {"ms", 1e-3},
                                                              {"s", 1},
                                                              {"m", 60},
                                                              {"min", 60},
                                                              {"h", 3600},
                                                              {"d", 86400},
                                                              {"w", 604800}});
  if (seconds && (*seconds > 0 || may_be_zero) && *seconds <= kLongestSeconds)
    return Seconds(*seconds);
  reject(
      "{} must be a time above zero and under 30 years, such as 500ms, 60s, 2m or 30d, but is {}",
      option, quote(text));
}

}  // namespace hone::cli
