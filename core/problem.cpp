#include "hone/op/problem.hpp"

#include <bitset>
#include <cmath>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/fields.hpp"
#include "core/overloaded.hpp"
#include "core/text.hpp"
#include "hone/op/op.hpp"

namespace hone {
namespace {

using GivenValue = decltype(FieldValue::value);

constexpr double kFractionSteps = 1000;
// Another constant means other kernels, so it counts for more than another size.
constexpr double kConstantWeight = 8;
constexpr double kMinorWeight = 0.125;

std::optional<double> as_number(const GivenValue& value) {
  if (const auto* whole = std::get_if<i64>(&value)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

std::optional<i64> encode(const Field& field, const GivenValue& value) {
  if (field.kind == Field::Kind::choice) {
    const auto* name = std::get_if<std::string_view>(&value);
    for (std::size_t i = 0; name != nullptr && i < field.choices.size(); ++i) {
      if (equal_ignoring_case(*name, field.choices[i])) return i;
    }
    return std::nullopt;
  }
  if (field.kind == Field::Kind::fraction) {
    const std::optional<double> number = as_number(value);
    if (number && *number >= 0 && *number <= 1) return std::llround(*number * kFractionSteps);
    return std::nullopt;
  }
  const auto* whole = std::get_if<i64>(&value);
  const bool legal = whole != nullptr && *whole >= field.min && *whole <= field.max &&
                     *whole % field.multiple_of == 0;
  return legal ? std::optional(*whole) : std::nullopt;
}

std::string show(const GivenValue& value) {
  return std::visit(Overloaded{[](std::string_view name) { return quote(name); },
                               [](auto number) { return to_string(Value(number)); }},
                    value);
}

}  // namespace

std::string Field::legal_values() const {
  if (kind == Kind::choice) return fmt::format("{}", fmt::join(choices, " or "));
  if (kind == Kind::fraction) return "a number from 0 to 1";
  if (multiple_of == 1) return fmt::format("an integer from {} to {}", min, max);
  return fmt::format("a multiple of {} from {} to {}", multiple_of, min, max);
}

Problem::Problem(const Op& op, Shape shape) : op_(&op) {
  assign(shape);
  op.validate(*this);
}

Problem Problem::unvalidated(const Op& op, Shape shape) {
  Problem problem(op);
  problem.assign(shape);
  return problem;
}

void Problem::assign(Shape shape) {
  const Op& op = *op_;
  const std::vector<Field>& fields = op.fields();
  std::bitset<kMaxFields> given;
  for (const auto& [name, value] : shape) {
    const std::size_t index = index_of(name);
    const Field& field = fields[index];
    if (given[index]) reject("{}: {} is given twice", op.name(), field.name);
    const std::optional<i64> code = encode(field, value);
    if (!code) {
      reject("{}: {} must be {}, but is {}", op.name(), field.name, field.legal_values(),
             show(value));
    }
    codes_[index] = *code;
    given.set(index);
  }
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    if (!given[index] && !take_default(index, given)) {
      reject("{}: the shape needs {} ({}), {}", op.name(), field.name, field.description,
             field.legal_values());
    }
    given.set(index);
  }
  for (std::size_t index = 0; index < fields.size(); ++index) {
    if (fields[index].is_ignored) take_default(index, given);
  }
}

bool Problem::take_default(std::size_t index, const std::bitset<kMaxFields>& known) {
  const Field& field = op_->fields()[index];
  if (field.default_value) {
    const double steps = field.kind == Field::Kind::fraction ? kFractionSteps : 1;
    codes_[index] = std::llround(*field.default_value * steps);
    return true;
  }
  if (field.default_field.empty()) {
    codes_[index] = 0;
    return field.kind == Field::Kind::choice;
  }
  const std::size_t source = index_of(field.default_field);
  codes_[index] = field.default_factor * codes_[source];
  return known[source];
}

Problem Problem::parse(const Op& op, std::string_view text) {
  return {op, shape_of(parse_assignments(text))};
}

std::size_t field_index(const Op& op, std::string_view name) {
  const std::vector<Field>& fields = op.fields();
  // Every call comes here, nearly always with the exact spelling.
  for (std::size_t index = 0; index < fields.size(); ++index) {
    if (fields[index].name == name) return index;
  }
  for (std::size_t index = 0; index < fields.size(); ++index) {
    if (equal_ignoring_case(fields[index].name, name)) return index;
  }
  std::vector<std::string> names;
  names.reserve(fields.size());
  for (const Field& known : fields) names.push_back(known.name);
  reject("{} has no field {}. {}", op.name(), quote(name), suggest(name, names));
}

std::size_t Problem::index_of(std::string_view field) const { return field_index(*op_, field); }

i64 Problem::operator[](std::string_view field) const { return codes_[index_of(field)]; }

const std::string& Problem::choice(std::string_view field) const {
  const std::size_t index = index_of(field);
  return op_->fields()[index].choices.at(codes_[index]);
}

DType Problem::type(std::string_view field) const { return dtype_named(choice(field)).value(); }

double Problem::fraction(std::string_view field) const {
  return static_cast<double>((*this)[field]) / kFractionSteps;
}

Value Problem::value_at(std::size_t index) const {
  const Field& field = op_->fields()[index];
  if (field.kind == Field::Kind::choice) return choice(field.name);
  if (field.kind == Field::Kind::fraction) return fraction(field.name);
  return codes_[index];
}

Config Problem::values() const {
  Config values;
  for (std::size_t index = 0; index < op_->fields().size(); ++index) {
    values.emplace(op_->fields()[index].name, value_at(index));
  }
  return values;
}

std::string Problem::to_string() const {
  std::string joined;
  for (std::size_t index = 0; index < op_->fields().size(); ++index) {
    joined += fmt::format("{}{}={}", index == 0 ? "" : ",", op_->fields()[index].name,
                          hone::to_string(value_at(index)));
  }
  return joined;
}

std::optional<double> Problem::distance(const Problem& other) const {
  double total = 0;
  for (std::size_t index = 0; index < op_->fields().size(); ++index) {
    if (codes_[index] == other.codes_[index] || op_->fields()[index].is_ignored) continue;
    const Field::Kind kind = op_->fields()[index].kind;
    if (op_->fields()[index].is_minor) {
      total += kMinorWeight;
      continue;
    }
    if (kind == Field::Kind::choice) return std::nullopt;
    const double octaves = std::abs(std::log2(static_cast<double>(codes_[index] + 1) /
                                              static_cast<double>(other.codes_[index] + 1)));
    total += kind == Field::Kind::constant ? kConstantWeight * (1 + octaves) : octaves;
  }
  return total;
}

std::size_t Problem::hash() const {
  std::size_t mixed = std::hash<const Op*>()(op_);
  for (std::size_t index = 0; index < op_->fields().size(); ++index) {
    mixed = (mixed ^ static_cast<std::size_t>(codes_[index])) * 0x9E3779B97F4A7C15U;
  }
  return mixed ^ (mixed >> 32U);
}

}  // namespace hone
