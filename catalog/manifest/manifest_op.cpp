#include "catalog/manifest/manifest_op.hpp"

#include <algorithm>

#include "catalog/manifest/checks.hpp"
#include "catalog/manifest/first_valid.hpp"
#include "catalog/manifest/planner.hpp"
#include "core/fail.hpp"
#include "core/scalars.hpp"

namespace hone {

using manifest::Manifest;
using manifest::Planner;
using manifest::Variable;

namespace {

OperandSpec spec_of(const Variable& variable) {
  return {.name = variable.name,
          .role = variable.role,
          .type = variable.type,
          .extents = variable.extents,
          .fit = Fit::loose,
          .value = variable.value,
          .library_type = variable.format != nullptr ? variable.format->library_name : "",
          .is_bool = variable.is_bool};
}

}  // namespace

ManifestOp::ManifestOp(const ManifestOp& op, Config scalars,
                       std::optional<manifest::CallersData> data)
    : Op(op.name(), "", op.fields(), {}),
      manifest_(op.manifest_),
      key_(op.key_),
      scalars_(std::move(scalars)),
      data_(std::move(data)) {}

ManifestOp::ManifestOp(Manifest manifest)
    : Op(manifest.name, manifest.summary, manifest.fields, manifest.suites),
      manifest_(std::make_shared<const Manifest>(std::move(manifest))),
      key_(name() + "@" + manifest_->digest.substr(0, 16)) {
  Signature signature{.takes_outputs = true, .is_traced = false};
  for (const Variable& variable : manifest_->variables) {
    if (variable.operand) signature.operands.push_back(spec_of(variable));
  }
  for (const Field& field : fields()) signature.options.push_back(field.name);
  declare(std::move(signature));
  for (const Suite& each : suites()) {
    try {
      suite(each.name);
    } catch (const Error& error) {
      reject("{}: suites.{}: {}", manifest_->shown_path, each.name, error.what());
    }
  }
}

Problem ManifestOp::example() const {
  if (!suites().empty()) return Op::example();
  std::vector<FieldValue> shape;
  for (const Field& field : fields()) {
    if (!field.default_value)
      shape.push_back(
          {field.name,
           round_up(std::clamp<i64>(1024, field.min,
                                    std::max(field.min, field.max - field.multiple_of + 1)),
                    field.multiple_of)});
  }
  return {*this, shape};
}

void ManifestOp::validate(const Problem& problem) const { operands(problem); }

std::shared_ptr<const Op> ManifestOp::with_scalars(const Config& values) const {
  return std::make_shared<const ManifestOp>(*this, values, data_);
}

std::shared_ptr<const Op> ManifestOp::with_test_data(const std::string& folder) const {
  return std::make_shared<const ManifestOp>(*this, scalars_, manifest::CallersData(folder));
}

std::optional<Argument> ManifestOp::callers_value(const Variable& scalar,
                                                  const Problem& problem) const {
  if (!data_ || !data_->scalars().contains(*scalar.operand)) return std::nullopt;
  if (!spec_of(scalar).fields().empty() && problem.values() != data_->shape()) return std::nullopt;
  return data_->scalars().at(*scalar.operand);
}

Argument ManifestOp::sample(const Variable& scalar, const Problem& problem) const {
  return callers_value(scalar, problem).value_or(Planner(*manifest_, problem).scalar(scalar));
}

bool ManifestOp::is_constrained(const Variable& variable) const {
  const auto names_it = [&](const Expression& rule) {
    return rule.names().contains(variable.name);
  };
  // Where a field or a parameter has its name, a constraint means that.
  return variable.role == Role::scalar && variable.operand &&
         std::ranges::any_of(manifest_->constraints, names_it) &&
         std::ranges::count(fields(), variable.name, &Field::name) == 0 &&
         std::ranges::count(manifest_->parameters, variable.name, &Parameter::name) == 0;
}

Config ManifestOp::constraint_values(const Problem& problem) const {
  Config values = problem.values();
  for (const Variable& variable : manifest_->variables) {
    if (!is_constrained(variable)) continue;
    values[variable.name] = scalars_.contains(variable.name)
                                ? scalars_.at(variable.name)
                                : value_of(variable.type, sample(variable, problem));
  }
  return values;
}

// As declared, with the manifest's limits on sizes and its places in the messages.
std::vector<Operand> ManifestOp::operands(const Problem& problem) const {
  const Planner planner(*manifest_, problem);
  std::vector<Operand> all;
  for (const Variable& variable : manifest_->variables) {
    if (!variable.operand) continue;
    Operand& operand = all.emplace_back(Operand{variable.name, variable.role, variable.type,
                                                planner.extents(variable), variable.alignment});
    if (variable.role == Role::scalar) {
      operand.sample = sample(variable, problem);
      operand.has_callers_sample = callers_value(variable, problem).has_value();
      operand.is_bool = variable.is_bool;
    }
    operand.is_constrained = is_constrained(variable);
    operand.follows_shape = variable.role == Role::scalar && !spec_of(variable).fields().empty();
  }
  return all;
}

Space ManifestOp::space(const Problem& problem, const DeviceInfo& /*device*/) const {
  Space space{manifest_->parameters};
  const auto values = std::make_shared<const Config>(constraint_values(problem));
  for (const Expression& constraint : manifest_->constraints) {
    space.constraints.push_back({constraint.text(), [&constraint, values](const Config& config) {
                                   return constraint(*values, config) != 0;
                                 }});
  }
  return space;
}

Config ManifestOp::default_config(const Problem& problem, const DeviceInfo& /*device*/) const {
  return first_valid_config(*manifest_, constraint_values(problem));
}

Plan ManifestOp::plan(const Problem& problem, const Config& config,
                      const DeviceInfo& /*device*/) const {
  return Planner(*manifest_, problem, config).plan(manifest_->steps);
}

std::vector<Check> ManifestOp::checks(const Problem& problem) const {
  const bool is_callers_call = data_ && problem.values() == data_->shape() && scalars_.empty();
  return make_checks(*manifest_, problem, default_config(problem, {}),
                     {data_ ? &*data_ : nullptr, is_callers_call && data_->has_expected()});
}

std::vector<StageCost> ManifestOp::cost(const Problem& problem) const {
  double bytes = 0;
  for (const Operand& operand : operands(problem))
    bytes += static_cast<double>(operand.bytes()) * (operand.role == Role::inout ? 2 : 1);
  return {{"", bytes}};
}

}  // namespace hone
