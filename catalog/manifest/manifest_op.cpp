#include "catalog/manifest/manifest_op.hpp"

#include <algorithm>
#include <bit>

#include "catalog/manifest/npy.hpp"
#include "catalog/manifest/planner.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

using manifest::Data;
using manifest::Manifest;
using manifest::Planner;
using manifest::Variable;

/// Backtracks through the parameters in order. It applies each constraint as soon as it can, and
/// on a dead end jumps back to the last parameter that had a part in it.
class FirstValid {
 public:
  FirstValid(const Manifest& manifest, const Problem& problem)
      : manifest_(manifest), shape_(problem.values()), due_(manifest.parameters.size() + 1) {
    for (const Expression& constraint : manifest.constraints) {
      Culprits used = 0;
      for (std::size_t at = 0; at < manifest.parameters.size(); ++at)
        used |= constraint.names().contains(manifest.parameters[at].name) ? Culprits{1} << at : 0;
      due_[std::bit_width(used)].emplace_back(&constraint, used);
    }
  }

  Config find() && {
    if (!extend(0)) return std::move(config_);
    const Expression& worst =
        *std::max_element(refusals_.begin(), refusals_.end(), [](const auto& a, const auto& b) {
           return a.second < b.second;
         })->first;
    if (steps_ > kMostSteps)
      reject(
          "{}: {} rules out the first values, and {} configs after them. List the values of a "
          "valid config first",
          worst.where(), quote(worst.text()), kMostSteps);
    reject(
        "{}: the space is empty for {}: no config meets the constraints, and {} rules out the "
        "most. Loosen it, or add values",
        worst.where(), to_string(shape_), quote(worst.text()));
  }

 private:
  static constexpr int kMostSteps = 1'000'000;

  using Culprits = std::uint64_t;  ///< A bit for each parameter.

  /// Nothing once the config is complete.
  std::optional<Culprits> extend(std::size_t level) {
    for (const auto& [constraint, used] : due_[level]) {
      if ((*constraint)(shape_, config_) != 0) continue;
      ++refusals_[constraint];
      return used;
    }
    if (level == manifest_.parameters.size()) return std::nullopt;
    const Parameter& parameter = manifest_.parameters[level];
    const Culprits own = Culprits{1} << level;
    Culprits all = 0;
    for (const Value& value : parameter.values) {
      if (++steps_ > kMostSteps) return 0;
      config_[parameter.name] = value;
      const std::optional<Culprits> culprits = extend(level + 1);
      if (!culprits || (*culprits & own) == 0) return culprits;
      all |= *culprits;
    }
    return all & ~own;
  }

  const Manifest& manifest_;
  Config shape_;
  std::vector<std::vector<std::pair<const Expression*, Culprits>>> due_;
  Config config_;
  std::map<const Expression*, int> refusals_;
  int steps_ = 0;
};

Tolerance usual_tolerance(DType type) {
  if (type == DType::f16) return {1e-3F, 1e-2F};
  if (type == DType::bf16) return {1e-2F, 4e-2F};
  return type == DType::f32 ? Tolerance{1e-5F, 1e-4F} : Tolerance{1e-12F, 1e-9F};
}

void add_test_data(Check& check, const Planner& planner, const Variable& array) {
  const i64 count = planner.elements(array);
  const Data& data = array.data;
  if (data.kind == Data::Kind::file) {
    const auto read = [&] {
      try {
        return manifest::read_npy(data.file, array.type, count);
      } catch (const Error& error) {
        reject("{}.data: {}", array.where, error.what());
      }
    };
    check.uploads[*array.operand] = [bytes = std::make_shared<const std::string>(read())] {
      return *bytes;
    };
    return;
  }
  const auto first = static_cast<float>(planner.number(data.first));
  const auto second = static_cast<float>(planner.number(data.second));
  RandomValues values{Distribution::normal, data.kind == Data::Kind::constant ? 0 : second, first};
  // A little short, so that rounding cannot make an index reach its bound.
  if (data.kind == Data::Kind::uniform)
    values = {Distribution::uniform, second - first - std::abs(second) * 0x1p-22F, first};
  check.fill.add("fill", fill_step({*array.operand}, array.type, count, values, *array.operand));
}

}  // namespace

ManifestOp::ManifestOp(Manifest manifest)
    : Op(manifest.name, manifest.summary, manifest.fields, manifest.suites),
      manifest_(std::move(manifest)),
      key_(name() + "@" + manifest_.digest.substr(0, 16)) {
  for (const Suite& each : suites()) {
    try {
      suite(each.name);
    } catch (const Error& error) {
      reject("{}: suites.{}: {}", manifest_.shown_path, each.name, error.what());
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

std::vector<Operand> ManifestOp::operands(const Problem& problem) const {
  const Planner planner(manifest_, problem);
  std::vector<Operand> all;
  for (const Variable& variable : manifest_.variables) {
    if (!variable.operand) continue;
    Operand& operand = all.emplace_back(Operand{variable.name, variable.role, variable.type,
                                                planner.extents(variable), variable.alignment});
    if (variable.role == Role::scalar) operand.sample = planner.scalar(variable);
    if (const auto* value = std::get_if<Expression>(&variable.value))
      operand.fields = {value->sole_name()};
    for (const Expression& extent : variable.extents) operand.fields.push_back(extent.sole_name());
  }
  return all;
}

Space ManifestOp::space(const Problem& problem, const DeviceInfo& /*device*/) const {
  Space space{manifest_.parameters};
  for (const Expression& constraint : manifest_.constraints) {
    space.constraints.push_back(
        {constraint.text(), [&constraint, shape = problem.values()](const Config& config) {
           return constraint(shape, config) != 0;
         }});
  }
  return space;
}

Config ManifestOp::default_config(const Problem& problem, const DeviceInfo& /*device*/) const {
  return FirstValid(manifest_, problem).find();
}

Plan ManifestOp::plan(const Problem& problem, const Config& config,
                      const DeviceInfo& /*device*/) const {
  return Planner(manifest_, problem, config).plan(manifest_.steps);
}

// The reference works on copies of the arrays that are written, which stay as `expected`.
std::vector<Check> ManifestOp::checks(const Problem& problem) const {
  const Planner planner(manifest_, problem, default_config(problem, {}));
  const auto count = static_cast<int>(operands(problem).size());
  Check check{.name = "against the reference"};
  std::vector<Ref> for_reference;
  for (const Variable& variable : manifest_.variables) {
    if (!variable.operand) continue;
    const Ref own = for_reference.emplace_back(Ref{*variable.operand});
    if (variable.role == Role::in || variable.role == Role::inout)
      add_test_data(check, planner, variable);
    if (variable.role == Role::in || variable.role == Role::scalar) continue;
    const Ref expected = for_reference.back() = Ref{count} + check.expected_bytes;
    const i64 elements = planner.elements(variable);
    const i64 bytes = elements * size_of(variable.type);
    check.expected_bytes += round_up(bytes, Plan::kWorkspaceAlignment);
    if (variable.role == Role::inout)
      check.reference.add("reference", convert_step(expected, DType::u8, own, DType::u8, bytes));
    const Tolerance tolerance = is_floating(variable.type)
                                    ? manifest_.tolerance.value_or(usual_tolerance(variable.type))
                                    : Tolerance{0, 0};
    check.measure.add("measure", compare_step(own, variable.type, expected, elements, tolerance,
                                              {count + 1}, variable.type));
  }
  check.reference.append(planner.plan(manifest_.reference), for_reference);
  return {std::move(check)};
}

std::vector<StageCost> ManifestOp::cost(const Problem& problem) const {
  double bytes = 0;
  for (const Operand& operand : operands(problem))
    bytes += static_cast<double>(operand.bytes()) * (operand.role == Role::inout ? 2 : 1);
  return {{"", bytes}};
}

}  // namespace hone
