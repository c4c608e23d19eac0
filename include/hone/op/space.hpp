#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hone/config.hpp"

#pragma GCC visibility push(default)
namespace hone {

struct Parameter {
  std::string name;
  /// The stage of the plan whose time it changes. Empty if it changes several.
  std::string stage;
  std::string description;
  std::vector<Value> values;
  /// Such a value is trusted only for the very problem that it was checked on.
  bool affects_accuracy = false;
  /// For one that only some algorithms read. Where this is false it rests at its first value.
  std::function<bool(const Config&)> matters = {};
  /// A value means something else for another problem or library version, so it is never lent.
  bool is_local = false;

  /// For Gemm::algorithm: one of the library's first `count` suggestions.
  static Parameter gemm_rank(std::string name, std::string stage, int count,
                             std::function<bool(const Config&)> matters = {});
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

  /// For a config that is known to have legal values.
  bool meets_constraints(const Config& config) const;

  /// With each parameter that does not matter at rest.
  Config settled(Config config) const;

  /// `base` with `overrides` applied. Throws if that is not in the space.
  Config complete(const Config& overrides, Config base) const;

  /// The stages that have something to choose, those with the fewest configs first.
  std::vector<std::string> stages() const;
  std::vector<Parameter> parameters_of(const std::string& stage) const;
};

}  // namespace hone
#pragma GCC visibility pop
