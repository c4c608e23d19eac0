#include "catalog/manifest/unused.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

class UsedNames {
 public:
  void add(const Expression& expression) {
    names_.insert(expression.names().begin(), expression.names().end());
  }

  void add(const Variable& variable) {
    add(variable.extents);
    if (const auto& map = variable.mapping) {
      for (const auto* sides : {&map->box, &map->extents, &map->strides}) add(*sides);
    }
    if (const auto* value = std::get_if<Expression>(&variable.value)) add(*value);
  }

  void add(const KernelCall& call) {
    UsedNames own;
    own.add_launch(call);
    for (const std::string& name : own.names_) {
      const auto constant = call.constants.find(name);
      if (constant == call.constants.end()) {
        names_.insert(name);
      } else {
        add(constant->second);
      }
    }
  }

  void add_launch(const KernelCall& call) {
    for (const Option& option : call.options) add(option.expressions());
    names_.insert(call.macros.begin(), call.macros.end());
    for (const auto* sides : {&call.grid, &call.block, &call.cluster}) add(*sides);
    if (call.shared_bytes) add(*call.shared_bytes);
    if (call.condition) add(*call.condition);
    add(call.arguments);
  }

  void add(const GemmCall& call) { add(call.sizes); }
  void add(const ClearCall& call) { add(call.array); }

  void add(const Steps::value_type& step) {
    std::visit([&](const auto& call) { add(call); }, step);
  }

  template <class Item>
  void add(const std::vector<Item>& items) {
    for (const Item& item : items) add(item);
  }

  bool contains(const std::string& name) const { return names_.contains(name); }

 private:
  std::set<std::string> names_;
};

}  // namespace

std::vector<std::string> unused_macro_warnings(const Manifest& manifest) {
  UsedNames by_steps;
  by_steps.add(manifest.steps);
  UsedNames by_reference;
  if (manifest.reference) by_reference.add(*manifest.reference);

  std::vector<std::string> warnings;
  for (const auto& [name, constant] : manifest.constants) {
    if (by_steps.contains(name)) {
      by_steps.add(constant);
    } else if (!by_reference.contains(name)) {
      warnings.push_back(
          fmt::format("{}: constants.{}: no source uses it", manifest.shown_path, name));
    }
  }
  for (const auto& step : manifest.steps) {
    const auto* call = std::get_if<KernelCall>(&step);
    if (call == nullptr) continue;
    UsedNames by_step;
    by_step.add_launch(*call);
    for (const auto& [name, constant] : manifest.constants) by_step.add(constant);
    for (const auto& [name, constant] : call->constants) {
      if (!by_step.contains(name))
        warnings.push_back(fmt::format("{}: its step does not use it", constant.where()));
    }
  }
  for (const Parameter& parameter : manifest.parameters) {
    if (by_steps.contains(parameter.name)) continue;
    warnings.push_back(
        fmt::format("{}: parameters.{}: nothing uses it, so all its values give the same "
                    "kernel. Check its spelling against the source, or remove it",
                    manifest.shown_path, parameter.name));
  }
  return warnings;
}

void refuse_unused_constants(const Manifest& manifest) {
  std::set<std::string> filled;
  for (const auto& step : manifest.steps) {
    const auto* call = std::get_if<KernelCall>(&step);
    for (const Variable& variable : call != nullptr ? call->filled : std::vector<Variable>())
      filled.insert(variable.name);
  }
  for (const Variable& variable : manifest.variables) {
    if (!variable.symbol.empty() && !filled.contains(variable.name))
      reject("{}: the source has no __constant__ or __device__ variable named {}", variable.where,
             quote(variable.symbol));
  }
}

}  // namespace hone::manifest
