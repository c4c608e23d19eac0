#include "api/binder/inference.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::binder {
namespace {

/// One number for each declared extent. Nothing if the array's rank leaves them open.
std::optional<std::vector<i64>> as_declared(const Entry& entry) {
  const OperandSpec& spec = entry.spec;
  const std::vector<i64>& has = entry.array->extents;
  const auto declared = std::ssize(spec.extents);
  const auto rank = std::ssize(has);
  if (spec.fit != Fit::exact && declared == 1) return std::vector{elements_in(has)};
  if (rank == declared) return has;
  if (spec.fit != Fit::exact) return std::nullopt;
  if (spec.leading == 0 || rank < declared - spec.leading) {
    reject("{} must have the shape {}, but has {}", entry.label, declared_shape(spec),
           shape_text(has));
  }
  std::vector<i64> grouped(declared, 1);
  for (i64 axis = 0; axis < rank; ++axis)
    grouped[std::max<i64>(0, axis + declared - rank)] *= has[axis];
  return grouped;
}

}  // namespace

std::string library_name(DType type) {
  const char* family = type == DType::bf16       ? "bfloat"
                       : is_floating(type)       ? "float"
                       : is_signed_integer(type) ? "int"
                                                 : "uint";
  return fmt::format("{}{}", family, 8 * size_of(type));
}

bool serves_for(const ArrayView& array, const OperandSpec& spec, DType type) {
  // NumPy has no 8-bit floats, so their bytes will do.
  if (!spec.library_type.empty())
    return array.type == spec.library_type || (type == DType::u8 && array.type == "uint8");
  return array.type == "bool" ? size_of(type) == 1 : array.type == library_name(type);
}

std::string declared_shape(const OperandSpec& spec) {
  std::vector<std::string> parts(spec.leading > 0 ? 1 : 0, "...");
  for (std::size_t axis = spec.leading; axis < spec.extents.size(); ++axis)
    parts.push_back(spec.extents[axis].text());
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string shape_text(const std::vector<i64>& extents) {
  return fmt::format("({}{})", fmt::join(extents, ", "), extents.size() == 1 ? "," : "");
}

Inference::Inference(const Signature& signature, const CallArguments& arguments)
    : op_(*signature.op), fields_(signature.fixed) {
  for (const auto& [name, value] : arguments.options) {
    const Field* field = field_named(name);
    const bool is_text = std::holds_alternative<std::string>(value);
    if (field != nullptr && is_text != (field->kind == Field::Kind::choice)) {
      throw TypeError(fmt::format("{} must be {}, but is {}", name, field->legal_values(),
                                  is_text ? quote(to_string(value)) : to_string(value)));
    }
    fields_.emplace(name, value);
  }
  const auto taken = std::ranges::count_if(
      signature.operands, [&](const OperandSpec& spec) { return signature.takes(spec); });
  if (taken != std::ssize(arguments.given)) {
    throw TypeError(fmt::format("{} takes {} arguments, but was given {}", signature.name(), taken,
                                arguments.given.size()));
  }
  std::size_t next = 0;
  for (const OperandSpec& spec : signature.operands) {
    Entry& entry = entries_.emplace_back(Entry{spec, spec.name});
    if (!signature.takes(spec)) continue;
    entry.argument = next++;
    if (!arguments.labels.empty()) entry.label = arguments.labels.at(*entry.argument);
    const Given& given = arguments.given[*entry.argument];
    if (!std::holds_alternative<std::monostate>(given)) entry.given = &given;
    if (spec.role == Role::scalar) continue;
    entry.array = std::get_if<ArrayView>(&given);
    if (entry.array == nullptr && (entry.given != nullptr || !spec.optional))
      throw TypeError(entry.label + " must be an array, and none is given");
  }

  // A scalar says just what a field is, whereas a flat array may be longer than is needed.
  for (const Entry& entry : entries_) {
    if (entry.given != nullptr && entry.array == nullptr) infer_from_scalar(entry);
  }
  for (const Entry& entry : entries_) {
    if (entry.array == nullptr) continue;
    infer_sizes(entry);
    infer_type(entry);
  }
  for (Entry& entry : entries_) {
    if (entry.array != nullptr) infer_layout(entry);
  }
}

const Entry& Inference::entry_of(std::size_t argument) const {
  return *std::ranges::find(entries_, std::optional(argument), &Entry::argument);
}

const Field* Inference::field_named(std::string_view name) const {
  const auto found = std::ranges::find(op_.fields(), name, &Field::name);
  return found == op_.fields().end() ? nullptr : &*found;
}

void Inference::infer_from_scalar(const Entry& entry) {
  const auto* expression = std::get_if<Expression>(&entry.spec.value);
  for (const std::string& name :
       {entry.spec.name, expression != nullptr ? expression->sole_name() : ""}) {
    if (field_named(name) == nullptr) continue;
    const auto* number = std::get_if<i64>(entry.given);
    if (number == nullptr)
      throw TypeError(fmt::format("{} gives {}, and so must be an integer", entry.label, name));
    if (const Value& known = fields_.try_emplace(name, *number).first->second;
        known != Value(*number))
      reject("{} is {}, but {} is {}", entry.label, *number, name, to_string(known));
  }
}

void Inference::infer_sizes(const Entry& entry) {
  const OperandSpec& spec = entry.spec;
  const std::optional<std::vector<i64>> sizes = as_declared(entry);
  if (!sizes) return;
  // Axes are counted from the last, and those before the first trailing one are of no use.
  const std::size_t shift = entry.array->extents.size() - sizes->size();
  if (spec.leading > 0 && !std::exchange(has_leading_, true))
    leading_ = {*entry.argument, spec.leading + shift};
  for (std::size_t axis = 0; axis < sizes->size(); ++axis) {
    const std::string name = spec.extents[axis].sole_name();
    if (!name.empty() && fields_.try_emplace(name, (*sizes)[axis]).second)
      axes_[name] = {*entry.argument, axis + shift};
  }
}

void Inference::infer_type(const Entry& entry) {
  const OperandSpec& spec = entry.spec;
  const Field* open = nullptr;
  if (const auto* expression = std::get_if<Expression>(&spec.type)) {
    for (const std::string& name : expression->names()) {
      if (spec.conversion != Conversion::none || !fields_.contains(name)) open = field_named(name);
    }
  }
  const std::vector<std::string> choices = open != nullptr ? open->choices : std::vector{spec.name};
  Config trial = fields_;
  std::vector<std::string> allowed;
  const auto match = std::ranges::find_if(choices, [&](const std::string& choice) {
    if (open != nullptr) trial[open->name] = choice;
    const DType type = spec.type_for(trial);
    allowed.push_back(spec.library_type.empty() ? library_name(type) : spec.library_type);
    return serves_for(*entry.array, spec, type);
  });
  const bool converts = spec.conversion == Conversion::any;
  if (match == choices.end() && (!converts || entry.array->type.starts_with("complex"))) {
    throw TypeError(fmt::format(
        "{} must be {}, but is {}", entry.label,
        converts ? "bool, integer or floating" : fmt::to_string(fmt::join(allowed, " or ")),
        entry.array->type));
  }
  if (open == nullptr) return;
  const Value wanted = match == choices.end() ? choices.front() : *match;
  if (Value& known = fields_.try_emplace(open->name, wanted).first->second; known != wanted)
    known = choices.front();
}

void Inference::infer_layout(Entry& entry) {
  ArrayView array = *entry.array;
  const DType type = entry.spec.type_for(fields_);
  if (!serves_for(array, entry.spec, type) || array.address % size_of(type) != 0)
    array.strides.reset();
  entry.is_usable = entry.spec.infer ? entry.spec.infer(array, fields_) : array.is_contiguous();
}

}  // namespace hone::binder
