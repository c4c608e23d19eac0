#include "core/config.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end;
}

template <class T>
const T& value_as(const Config& config, std::string_view name) {
  const auto found = config.find(name);
  const T* value = found == config.end() ? nullptr : std::get_if<T>(&found->second);
  if (value == nullptr) reject("the config has no value of the right type for {}", name);
  return *value;
}

}  // namespace

Value parse_value(std::string_view text) {
  if (i64 whole = 0; parse_number(text, whole)) return whole;
  if (double real = 0; parse_number(text, real) && std::isfinite(real)) return real;
  return std::string(text);
}

Config parse_assignments(std::string_view text) {
  Config values;
  for (const std::string_view part : split(text, ',')) {
    if (trim(part).empty()) continue;
    const std::size_t equals = part.find('=');
    const std::string_view name = trim(part.substr(0, equals));
    const std::string_view value =
        equals == std::string_view::npos ? "" : trim(part.substr(equals + 1));
    if (name.empty() || value.empty()) reject("expected NAME=VALUE but got {}", quote(trim(part)));
    if (!values.emplace(name, parse_value(value)).second) reject("{} is given twice", quote(name));
  }
  return values;
}

int integer(const Config& config, std::string_view name) {
  return static_cast<int>(value_as<i64>(config, name));
}

const std::string& text(const Config& config, std::string_view name) {
  return value_as<std::string>(config, name);
}

std::string to_string(const Value& value) {
  std::string shown = std::visit([](const auto& held) { return fmt::to_string(held); }, value);
  // 2.0 must not read back as the integer 2, nor reach a kernel as one.
  if (std::holds_alternative<double>(value) && shown.find_first_of(".en") == std::string::npos) {
    shown += ".0";
  }
  return shown;
}

std::string to_string(const Config& config) {
  std::string joined;
  for (const auto& [name, value] : config) {
    joined += fmt::format("{}{}={}", joined.empty() ? "" : ",", name, to_string(value));
  }
  return joined;
}

std::string_view to_string(Origin origin) {
  constexpr std::array kNames = {"pinned",  "tuned",   "range",  "stale",
                                 "nearest", "sibling", "default"};
  return kNames[static_cast<std::size_t>(origin)];
}

}  // namespace hone
