#include "hone/op/signature.hpp"

#include "core/scalars.hpp"
#include "hone/op/op.hpp"

namespace hone {

i64 Operand::bytes() const {
  return role == Role::scalar ? 0 : elements_in(extents) * size_of(type);
}

std::set<std::string> OperandSpec::fields() const {
  std::set<std::string> names;
  if (const auto* expression = std::get_if<Expression>(&value)) names = expression->names();
  for (const Expression& extent : extents)
    names.insert(extent.names().begin(), extent.names().end());
  return names;
}

DType OperandSpec::type_for(const Config& values) const {
  const auto* expression = std::get_if<Expression>(&type);
  if (expression == nullptr) return std::get<DType>(type);
  return dtype_named(to_string(expression->value(values))).value();
}

std::vector<i64> OperandSpec::extents_for(const Problem& problem, const Config& values) const {
  if (is_empty(values) != 0) return {0};
  if (count) return {count(problem)};
  std::vector<i64> all;
  all.reserve(extents.size());
  for (const Expression& extent : extents) all.push_back(extent(values));
  return all;
}

Operand OperandSpec::for_problem(const Problem& problem, const Config& values) const {
  Operand operand{.name = name,
                  .role = role,
                  .type = type_for(values),
                  .extents = extents_for(problem, values),
                  .alignment = static_cast<int>(alignment(values)),
                  .optional = optional,
                  .stays = stays,
                  .is_bool = is_bool};
  if (operand.extents.size() > 1 && is_column_major(values) != 0)
    std::swap(operand.extents.back(), operand.extents[operand.extents.size() - 2]);
  if (role == Role::scalar) {
    const auto* expression = std::get_if<Expression>(&value);
    operand.follows_shape = !fields().empty();
    operand.sample = Argument::scalar(
        bits_as(operand.type, expression != nullptr ? number_of(expression->value(values))
                                                    : std::get<double>(value))
            .value());
  }
  return operand;
}

std::string Signature::name() const { return op->name() + suffix; }

}  // namespace hone
