#include "core/shape_range.hpp"

#include <algorithm>
#include <cmath>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/fields.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr std::string_view kTo = "..";

bool spans(const Value& value) {
  const auto* given = std::get_if<std::string>(&value);
  return given != nullptr && given->find(kTo) != std::string::npos;
}

void require_size(const Op& op, const Field& field) {
  if (field.is_ignored) reject("{} has no use for {}, so it cannot vary", op.name(), field.name);
  if (field.kind == Field::Kind::size) return;
  reject("{}: {} cannot vary in a range, since it is {}. Give each value a range of its own",
         op.name(), field.name,
         field.kind == Field::Kind::constant ? "compiled into the kernels" : "not a size");
}

ShapeRange::Axis read_axis(const Op& op, const Field& field, std::string_view given) {
  require_size(op, field);
  const std::size_t dots = given.find(kTo);
  const Value low = parse_value(trim(given.substr(0, dots)));
  const Value high = parse_value(trim(given.substr(dots + kTo.size())));
  if (!std::holds_alternative<i64>(low) || !std::holds_alternative<i64>(high) || low >= high) {
    reject("{}: the range of {} must be LOW..HIGH, two integers with the lesser first, but is {}",
           op.name(), field.name, quote(given));
  }
  return {field.name, std::get<i64>(low), std::get<i64>(high), field.multiple_of};
}

}  // namespace

bool ShapeRange::is_range(const Config& shape) {
  return std::ranges::any_of(shape, [](const auto& entry) { return spans(entry.second); });
}

ShapeRange::ShapeRange(const Op& op, const Config& shape) : op_(&op) {
  for (const auto& [name, value] : shape) {
    const Field& field = op.fields()[field_index(op, name)];
    if (!fixed_.emplace(field.name, value).second)
      reject("{}: {} is given twice", op.name(), field.name);
    if (spans(value)) axes_.push_back(read_axis(op, field, std::get<std::string>(value)));
  }
  if (axes_.empty()) reject("{}: a range needs a size that varies, as in n=64..4096", op.name());
  if (axes_.size() > kMostAxes)
    reject("{}: at most {} sizes can vary in a range, but {} do", op.name(), kMostAxes,
           axes_.size());
  for (const Axis& axis : axes_) {
    fixed_.erase(axis.field);
    for (const Field& field : op.fields()) {
      const auto given = fixed_.find(field.name);
      if (field.kind == Field::Kind::choice || given == fixed_.end() ||
          !equal_ignoring_case(hone::to_string(given->second), axis.field))
        continue;
      require_size(op, field);
      ties_[field.name] = axis.field;
      fixed_.erase(given);
    }
  }
  const std::vector<Config> ends = corners();
  const Config least = Problem::unvalidated(op, shape_of(values_at(ends.front()))).values();
  const Config most = Problem::unvalidated(op, shape_of(values_at(ends.back()))).values();
  for (const auto& [name, value] : least) {
    if (value == most.at(name)) fixed_[name] = value;
  }
}

std::string ShapeRange::to_string() const {
  Config shown = fixed_;
  shown.insert(ties_.begin(), ties_.end());
  for (const Axis& axis : axes_) shown[axis.field] = fmt::format("{}..{}", axis.low, axis.high);
  std::vector<std::string> parts;
  for (const Field& field : op_->fields()) {
    if (shown.contains(field.name))
      parts.push_back(field.name + "=" + hone::to_string(shown.at(field.name)));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

Config ShapeRange::values_at(const Config& sizes) const {
  Config values = fixed_;
  for (const Axis& axis : axes_) {
    if (!sizes.contains(axis.field)) reject("a sample of {} lacks {}", to_string(), axis.field);
    values[axis.field] = sizes.at(axis.field);
  }
  for (const auto& [field, axis] : ties_) values[field] = sizes.at(axis);
  return values;
}

Problem ShapeRange::at(const Config& sizes) const { return {*op_, shape_of(values_at(sizes))}; }

Config ShapeRange::sizes_of(const Problem& problem) const {
  Config sizes;
  for (const Axis& axis : axes_) sizes[axis.field] = problem[axis.field];
  return sizes;
}

bool ShapeRange::contains(const Problem& problem) const try {
  const auto is_within = [&](const Axis& axis) {
    return axis.low <= problem[axis.field] && problem[axis.field] <= axis.high;
  };
  return std::ranges::all_of(axes_, is_within) && at(sizes_of(problem)) == problem;
} catch (const Error&) {
  return false;
}

std::vector<Config> ShapeRange::corners() const {
  std::vector<Config> all(std::size_t{1} << axes_.size());
  for (std::size_t corner = 0; corner < all.size(); ++corner) {
    for (std::size_t at = 0; at < axes_.size(); ++at)
      all[corner][axes_[at].field] = (corner >> at) % 2 == 0 ? axes_[at].low : axes_[at].high;
  }
  return all;
}

double octaves_of(const Value& size) {
  return std::log2(static_cast<double>(std::max<i64>(std::get<i64>(size), 0)) + 1);
}

double octaves_between(const Config& one, const Config& other) {
  double squares = 0;
  for (const auto& [name, size] : one)
    squares += std::pow(octaves_of(size) - octaves_of(other.at(name)), 2);
  return std::sqrt(squares);
}

}  // namespace hone
