#include "hone/op/space.hpp"

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

Parameter Parameter::gemm_rank(std::string name, std::string stage, int count,
                               std::function<bool(const Config&)> matters) {
  Parameter rank{.name = std::move(name),
                 .stage = std::move(stage),
                 .description = "a rank among cuBLASLt's suggestions",
                 .matters = std::move(matters),
                 .is_local = true};
  for (int value = 0; value < count; ++value) rank.values.emplace_back(value);
  return rank;
}

std::optional<std::string> Space::violation(const Config& config) const {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  for (const auto& [name, value] : config) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      return fmt::format("there is no parameter {}. {}", quote(name), suggest(name, names));
    }
  }
  for (const Parameter& parameter : parameters) {
    const auto found = config.find(parameter.name);
    if (found == config.end()) return fmt::format("{} is missing", parameter.name);
    const std::vector<Value>& values = parameter.values;
    if (std::find(values.begin(), values.end(), found->second) == values.end()) {
      std::vector<std::string> shown;
      shown.reserve(values.size());
      for (const Value& value : values) shown.push_back(to_string(value));
      return fmt::format("{} must be one of {}, but is {}", parameter.name, fmt::join(shown, ", "),
                         quote(to_string(found->second)));
    }
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.matters && config.at(parameter.name) != parameter.values.front() &&
        !parameter.matters(config)) {
      return fmt::format("{} has no effect beside the other values, so it must be {}",
                         parameter.name, to_string(parameter.values.front()));
    }
  }
  for (const Constraint& constraint : constraints) {
    if (!constraint.holds(config)) return "it breaks the rule that " + constraint.description;
  }
  return std::nullopt;
}

bool Space::meets_constraints(const Config& config) const {
  return std::all_of(constraints.begin(), constraints.end(),
                     [&](const Constraint& rule) { return rule.holds(config); });
}

Config Space::settled(Config config) const {
  for (const Parameter& parameter : parameters) {
    if (parameter.matters && !parameter.matters(config))
      config[parameter.name] = parameter.values.front();
  }
  return config;
}

Config Space::complete(const Config& overrides, Config base) const {
  const auto apply = [&] {
    for (const auto& [name, value] : overrides) base[name] = value;
  };
  apply();
  base = settled(std::move(base));
  apply();
  if (const auto reason = violation(base)) reject("the config is not valid here: {}", *reason);
  return base;
}

std::vector<std::string> Space::stages() const {
  std::map<std::string, double> sizes;
  for (const Parameter& parameter : parameters) {
    if (parameter.values.size() < 2) continue;
    sizes.try_emplace(parameter.stage, 1).first->second *=
        static_cast<double>(parameter.values.size());
  }
  std::vector<std::string> names;
  names.reserve(sizes.size());
  for (const auto& [name, size] : sizes) names.push_back(name);
  std::stable_sort(names.begin(), names.end(),
                   [&](const auto& a, const auto& b) { return sizes[a] < sizes[b]; });
  return names;
}

std::vector<Parameter> Space::parameters_of(const std::string& stage) const {
  std::vector<Parameter> chosen;
  std::copy_if(parameters.begin(), parameters.end(), std::back_inserter(chosen),
               [&](const Parameter& parameter) { return parameter.stage == stage; });
  return chosen;
}

}  // namespace hone
