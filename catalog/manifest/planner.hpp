#pragma once

#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// Works out a manifest's expressions for one problem and one config.
class Planner {
 public:
  Planner(const Manifest& manifest, const Problem& problem, Config config = {})
      : manifest_(manifest), shape_(problem.values()), config_(std::move(config)) {}

  long double number(const Number& number) const;
  /// The two parts of a complex number count as elements, along a last axis of their own.
  std::vector<i64> extents(const Variable& array) const;
  i64 elements(const Variable& array) const;
  Argument scalar(const Variable& scalar) const;

  Plan plan(const Steps& steps) const;

 private:
  using Scratch = std::map<std::string, Ref>;

  i64 count(const Expression& expression) const;
  Dim3 dimensions(const std::vector<Expression>& sides) const;
  Ref address(const Variable& array, Plan& plan, Scratch& scratch) const;
  TensorMap tensor_map(const Variable& array, Ref base, i64 elements) const;
  /// `whole` has the config without the step's constants, which do not change arrays' sizes.
  std::optional<Launch> launch(const KernelCall& call, const Planner& whole, Plan& plan,
                               Scratch& scratch) const;
  void add(const KernelCall& call, Plan& plan, Scratch& scratch) const;
  void add(const ClearCall& call, Plan& plan, Scratch& scratch) const;
  void add(const GemmCall& call, Plan& plan, Scratch& scratch) const;

  const Manifest& manifest_;
  Config shape_;
  Config config_;
};

}  // namespace hone::manifest
