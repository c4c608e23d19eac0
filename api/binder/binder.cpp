#include "hone/binder.hpp"

#include <cmath>

#include "api/binder/inference.hpp"
#include "core/fail.hpp"
#include "core/scalars.hpp"

namespace hone {
namespace binder {
namespace {

/// A flat buffer may be longer than needed. Other arrays may only group their rows otherwise.
bool fits_loosely(const std::vector<i64>& has, const std::vector<i64>& needs) {
  if (has.size() < 2 || needs.size() < 2) return elements_in(has) >= elements_in(needs);
  return has == needs || (has.size() != needs.size() && has.back() == needs.back() &&
                          elements_in(has) == elements_in(needs));
}

/// Whether an array bears out extents that were worked out from the defaults of fields.
bool bears_out(const std::vector<i64>& has, const std::vector<i64>& needs, const Config& defaults) {
  if (elements_in(has) != elements_in(needs)) return false;
  // For a flat size such as rows * cols, its extents are all that can tell 8 by 8 from 4 by 16.
  return has.size() < 2 || needs.size() > 1 ||
         std::ranges::all_of(defaults, [&](const auto& field) {
           return std::ranges::count(has, std::get<i64>(field.second)) > 0;
         });
}

class Binder {
 public:
  Binder(const Signature& signature, const CallArguments& arguments)
      : signature_(signature),
        inference_(signature, arguments),
        problem_(problem_with(without_zeros())),
        values_(problem_.values()) {
    for (const auto& axis : inference_.axes())
      values_[axis.first] = inference_.fields().at(axis.first);
  }

  Binding bind() const {
    Binding binding{inference_.fields(), {}, !signature_.takes_outputs, values_};
    const std::vector<Operand> operands = signature_.op->operands(problem_);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      const Entry& entry = inference_.entries().at(index);
      const BoundOperand& bound = binding.operands.emplace_back(bind(entry, operands[index]));
      if (!entry.argument && elements_in(bound.extents) > 0) binding.is_empty = false;
    }
    if (!binding.is_empty && without_zeros() != binding.fields) problem_with(binding.fields);
    return binding;
  }

 private:
  Problem problem_with(const Config& fields) const { return {*signature_.op, shape_of(fields)}; }

  /// Empty arrays need no kernel, so an op need not allow sizes of 0 for them to pass.
  Config without_zeros() const {
    Config fields = inference_.fields();
    for (const Field& field : signature_.op->fields()) {
      if (inference_.axes().contains(field.name) && fields.at(field.name) == Value(0))
        fields[field.name] = field.min;
    }
    return fields;
  }

  BoundOperand bind(const Entry& entry, const Operand& operand) const {
    BoundOperand bound{.argument = entry.argument, .type = library_name(operand.type)};
    if (!signature_.samples.empty() && !entry.spec.extents.empty() &&
        entry.spec.extents.front().sole_name() == signature_.samples) {
      const std::vector<i64> declared = entry.spec.extents_for(problem_, values_);
      bound.sample_extents.emplace(declared.begin() + 1, declared.end());
    }
    if (!entry.argument) {
      bound.extents = wanted_shape(entry.spec);
      bound.is_column_major = bound.extents.size() > 1 && entry.spec.is_column_major(values_) != 0;
      return bound;
    }
    bound.value = operand.sample;
    if (operand.role == Role::scalar) {
      if (entry.given != nullptr)
        bound.value = bind_scalar(entry.label, operand.type, operand.is_bool, *entry.given);
      bound.number = value_of(operand.type, bound.value);
      if (const Config defaults = defaults_behind(entry.spec);
          !defaults.empty() && bound.value.bits() != operand.sample.bits())
        refuse_defaults(entry, "is " + to_string(bound.number), defaults);
    }
    if (entry.array == nullptr) return bound;

    const ArrayView& array = *entry.array;
    bound.extents = wanted_shape(entry.spec);
    check_shape(entry, bound.extents);
    bound.value = Argument::scalar(array.address);
    bound.is_copied = !entry.is_usable || array.address % operand.required_alignment() != 0;
    bound.is_written = operand.is_written();
    if (serves_for(array, entry.spec, operand.type)) bound.type = array.type;
    if (bound.is_written && !array.is_writable)
      reject("{} is written, but the array is read-only", entry.label);
    if (bound.is_written && array.may_overlap_itself()) {
      reject("{} is written, but its elements share memory, as after a broadcast. Copy it",
             entry.label);
    }
    return bound;
  }

  std::vector<i64> wanted_shape(const OperandSpec& spec) const {
    std::vector<i64> extents = spec.extents_for(problem_, values_);
    if (spec.leading == 0 || spec.is_empty(values_) != 0) return extents;
    const auto [argument, count] = inference_.leading();
    std::vector<i64> shape = inference_.entry_of(argument).array->extents;
    shape.resize(count);
    const auto trailing = extents.begin() + spec.leading;
    // Where the caller gives the fields, they may disagree with those axes.
    if (elements_in(shape) != elements_in({extents.begin(), trailing})) return extents;
    shape.insert(shape.end(), trailing, extents.end());
    return shape;
  }

  void check_shape(const Entry& entry, const std::vector<i64>& needs) const {
    const OperandSpec& spec = entry.spec;
    const std::vector<i64>& has = entry.array->extents;
    if (const Config defaults = defaults_behind(spec);
        spec.fit == Fit::loose && !defaults.empty() && !bears_out(has, needs, defaults))
      refuse_defaults(entry, "has the shape " + shape_text(has), defaults);
    if (spec.fit == Fit::loose  ? fits_loosely(has, needs)
        : spec.fit == Fit::flat ? elements_in(has) == elements_in(needs)
                                : has == needs)
      return;
    if (spec.fit == Fit::flat ||
        (spec.fit == Fit::loose && std::min(has.size(), needs.size()) < 2)) {
      reject("{} must have {}{} elements, but has {}{}", entry.label,
             spec.fit == Fit::loose ? "at least " : "", elements_in(needs), elements_in(has),
             explanation(spec));
    }
    reject("{} must have the shape {}, but has {}{}", entry.label, shape_text(needs),
           shape_text(has), explanation(spec));
  }

  /// ". That is [hidden, dim], with dim=16 from x, hidden=8 from left_proj.weight".
  std::string explanation(const OperandSpec& spec) const {
    std::vector<std::string> parts;
    for (const std::string& name : spec.fields()) {
      parts.push_back(fmt::format("{}={}", name, to_string(values_.at(name))));
      if (const auto axis = inference_.axes().find(name); axis != inference_.axes().end())
        parts.back() += " from " + inference_.entry_of(axis->second.argument).label;
    }
    if (parts.empty()) return "";
    return fmt::format(". That is {}, with {}", declared_shape(spec), fmt::join(parts, ", "));
  }

  /// A field takes its default only if the arguments that depend on it agree with that.
  Config defaults_behind(const OperandSpec& spec) const {
    Config defaults;
    for (const std::string& name : spec.fields()) {
      if (!inference_.fields().contains(name)) defaults[name] = values_.at(name);
    }
    return defaults;
  }

  [[noreturn]] static void refuse_defaults(const Entry& entry, const std::string& found,
                                           const Config& defaults) {
    std::vector<std::string> names;
    std::vector<std::string> taken;
    for (const auto& [name, value] : defaults) {
      names.push_back(name);
      taken.push_back(fmt::format("{}={}", name, to_string(value)));
    }
    reject("{} {}, which does not fit the default {}. Pass {} by name", entry.label, found,
           fmt::join(taken, ", "), fmt::join(names, " and "));
  }

  const Signature& signature_;
  Inference inference_;
  Problem problem_;
  Config values_;
};

}  // namespace
}  // namespace binder

Binding bind_call(const Signature& signature, const CallArguments& arguments) {
  return binder::Binder(signature, arguments).bind();
}

Argument bind_scalar(const std::string& name, DType type, bool is_bool, const Given& number) {
  const long double value = std::visit(
      [&]<class T>(const T& given) -> long double {
        if constexpr (std::is_arithmetic_v<T>)
          return given;
        else
          throw TypeError(name + " must be a number");
      },
      number);
  if (is_bool && value != 0 && value != 1)
    reject("{} must be a bool, but is {}", name, static_cast<double>(value));
  const std::optional<std::uint64_t> bits = bits_as(type, value);
  if (!is_floating(type) && std::holds_alternative<double>(number) && !(std::abs(value) >= 0x1p63L))
    throw TypeError(
        fmt::format("{} must be an integer, but is {}", name, std::get<double>(number)));
  if (!bits ||
      (std::isfinite(value) && std::isinf(number_of(value_of(type, Argument::scalar(*bits))))))
    reject("{} is {}, which overflows {}", name, static_cast<double>(value), to_string(type));
  return Argument::scalar(*bits);
}

}  // namespace hone
