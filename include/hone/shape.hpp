#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "hone/config.hpp"

namespace hone {

/// Each op's page in the manual says what these promise.
enum class Accuracy { full, fast };

constexpr std::string_view to_string(Accuracy accuracy) {
  return accuracy == Accuracy::full ? "full" : "fast";
}

/// One field of a problem, such as {"n", 512} or {"direction", "incoming"}.
struct FieldValue {
  std::string_view name;
  std::variant<std::int64_t, double, std::string_view> value;
};

/// The value must outlive it.
inline decltype(FieldValue::value) view_of(const Value& value) {
  return std::visit([](const auto& held) { return decltype(FieldValue::value)(held); }, value);
}

/// The values must outlive it.
inline std::vector<FieldValue> shape_of(const Config& values) {
  std::vector<FieldValue> fields;
  fields.reserve(values.size());
  for (const auto& [name, value] : values) fields.push_back({name, view_of(value)});
  return fields;
}

/// The fields of a problem, in any order; those left out take their defaults. Like a string_view
/// it owns nothing, so it is for passing to a function and not for keeping.
class Shape : public std::span<const FieldValue> {
 public:
  using span::span;
  Shape(std::initializer_list<FieldValue> fields) : span(fields.begin(), fields.size()) {}
  Shape(const std::vector<FieldValue>& fields) : span(fields) {}
};

}  // namespace hone
