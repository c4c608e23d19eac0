#include "catalog/manifest/python_list.hpp"

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

constexpr std::size_t kMostListValues = 4096;

/// At each separator that is in no brackets.
std::vector<std::string_view> split_outside(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '(' || text[at] == '[' ? 1 : text[at] == ')' || text[at] == ']' ? -1 : 0;
    if (depth != 0 || at < start || !text.substr(at).starts_with(separator)) continue;
    parts.push_back(trim(text.substr(start, at - start)));
    start = at + separator.size();
  }
  if (!trim(text.substr(start)).empty()) parts.push_back(trim(text.substr(start)));
  return parts;
}

class ListReader {
 public:
  explicit ListReader(const Entry& entry) : entry_(entry) {}

  std::vector<Value> sum(std::string_view text) const {
    std::vector<Value> values;
    for (const std::string_view part : split_outside(text, "+")) {
      for (Value& value : term(part)) add(values, std::move(value));
    }
    return values;
  }

 private:
  void add(std::vector<Value>& values, Value value) const {
    if (values.size() == kMostListValues)
      entry_.refuse(fmt::format("it has over {} values", kMostListValues));
    values.push_back(std::move(value));
  }

  Value evaluate(std::string_view text, const Config& names = {}) const {
    if (Value plain = parse_value(text); !std::holds_alternative<std::string>(plain)) return plain;
    const std::vector<std::string> known(names.size(), names.empty() ? "" : names.begin()->first);
    return Expression(std::string(text), known, entry_.where()).value(names);
  }

  std::vector<Value> range(std::string_view arguments) const {
    std::vector<i64> bounds;
    for (const std::string_view each : split_outside(arguments, ","))
      bounds.push_back(Expression(std::string(each), {}, entry_.where())({}));
    if (bounds.size() == 1) bounds.insert(bounds.begin(), 0);
    if (bounds.size() == 2) bounds.push_back(1);
    if (bounds.size() != 3 || bounds[2] == 0)
      entry_.refuse("range takes one to three integers, and a step that is not 0");
    std::vector<Value> values;
    for (i64 value = bounds[0]; bounds[2] > 0 ? value < bounds[1] : value > bounds[1];) {
      add(values, value);
      if (__builtin_add_overflow(value, bounds[2], &value)) break;
    }
    return values;
  }

  std::vector<Value> term(std::string_view text) const {
    const auto inside = [&](std::size_t skipped) {
      return text.substr(skipped, text.size() - skipped - 1);
    };
    if (text.starts_with("list(") && text.ends_with(')')) return sum(inside(5));
    if (text.starts_with("range(") && text.ends_with(')')) return range(inside(6));
    if (!text.starts_with('[') || !text.ends_with(']'))
      entry_.refuse(
          fmt::format("hone cannot read {}. Write the values out as a list", quote(text)));
    std::vector<Value> values;
    const std::vector<std::string_view> loop = split_outside(inside(1), " for ");
    if (loop.size() < 2) {
      for (const std::string_view item : split_outside(inside(1), ",")) add(values, evaluate(item));
      return values;
    }
    const std::vector<std::string_view> over = split_outside(loop[1], " in ");
    if (loop.size() > 2 || over.size() != 2 || !is_identifier(over[0]))
      entry_.refuse(
          fmt::format("hone cannot read {}. Write the values out as a list", quote(text)));
    for (const Value& value : sum(over[1]))
      add(values, evaluate(loop[0], {{std::string(over[0]), value}}));
    return values;
  }

  const Entry& entry_;
};

}  // namespace

std::vector<Value> read_python_list(const Entry& entry) {
  const std::string text = entry.text();
  if (text.size() > Expression::kMostCharacters * 4) entry.refuse("it has over 16384 characters");
  return ListReader(entry).sum(text);
}

}  // namespace hone::manifest
