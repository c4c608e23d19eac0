#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hone/config.hpp"

namespace hone {

struct Parameter {
  std::string name;
  /// The stage of the plan whose time it changes. Empty if it changes several.
  std::string stage;
  std::string description;
  std::vector<Value> values;
  /// Such a value is trusted only for the very problem that it was checked on.
  bool affects_accuracy = false;
};

struct Constraint {
  std::string description;
  std::function<bool(const Config&)> holds;
};

/// The configs that an op can run with, for one problem on one device.
struct Space {
  std::vector<Parameter> parameters;
  std::vector<Constraint> constraints = {};

  /// Why the config is not in the space; nothing if it is.
  std::optional<std::string> violation(const Config& config) const;
  bool contains(const Config& config) const { return !violation(config); }

  /// `base` with `overrides` applied. Throws if that is not in the space.
  Config complete(const Config& overrides, Config base) const;

  /// The stages that have something to choose, those with the fewest configs first.
  std::vector<std::string> stages() const;
  std::vector<Parameter> parameters_of(const std::string& stage) const;
};

}  // namespace hone
