#include "catalog/manifest/read_space.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

constexpr i64 kLargestField = i64{1} << 40;
constexpr std::size_t kMostParameters = 64;
constexpr std::size_t kMostValues = 4096;
constexpr std::size_t kMostConstraints = 256;

Field read_field(const Entry& entry) {
  if (!entry.json().is_object())
    return {.name = entry.identifier(), .description = "a size", .min = 0, .max = kLargestField};
  entry.allow({"name", "description", "default", "min", "max", "multiple_of"});
  Field field = read_field(entry.at("name"));
  const auto read = [&](const char* key, i64 least, i64& into) {
    const std::optional<Entry> given = entry.find(key);
    if (given) into = given->integer();
    if (given && (into < least || into > kLargestField))
      given->refuse(fmt::format("it must be from {} to 2^40", least));
    return given.has_value();
  };
  read("min", 0, field.min);
  read("max", field.min, field.max);
  read("multiple_of", 1, field.multiple_of);
  if (i64 usual = 0; read("default", field.min, usual)) field.default_value = usual;
  if (const auto description = entry.find("description")) field.description = description->text();
  return field;
}

std::vector<Value> read_range(const Entry& entry) {
  const i64 from = entry.at("from").integer();
  const i64 to = entry.at("to").integer();
  const i64 step = entry.find("step") ? entry.at("step").integer() : 1;
  if (step < 1 || to < from)
    entry.refuse("a range needs a step of at least 1, and 'to' no less than 'from'");
  std::vector<Value> values;
  for (i64 value = from; value <= to;) {
    if (values.size() == kMostValues)
      entry.refuse(fmt::format("it has over {} values", kMostValues));
    values.emplace_back(value);
    if (__builtin_add_overflow(value, step, &value)) break;
  }
  return values;
}

std::vector<Value> read_values(const Entry& entry) {
  std::vector<Value> values;
  for (const Entry& item : entry.items(kMostValues)) {
    const std::optional<Value> value = to_value(item.json());
    if (!value) item.refuse("it must be a number or a string");
    if (!is_plain_token(to_string(*value)))
      item.refuse(fmt::format("{} becomes a macro, so it must be a number or a name",
                              quote(to_string(*value))));
    if (std::find(values.begin(), values.end(), *value) == values.end()) values.push_back(*value);
  }
  if (values.empty()) entry.refuse("it has no values, so the space is empty. List at least one");
  return values;
}

Parameter read_parameter(const std::string& name, const Entry& entry) {
  if (!entry.json().is_object()) return {name, "", "", read_values(entry)};
  entry.allow({"values", "from", "to", "step", "description", "affects_accuracy"});
  return {name, "", entry.find("description") ? entry.at("description").text() : "",
          entry.find("from") ? read_range(entry) : read_values(entry.at("values")),
          entry.flag("affects_accuracy")};
}

std::vector<Suite> read_suites(const Entry& entry) {
  std::vector<Suite> suites;
  for (const auto& [name, shapes] : entry.members(64)) {
    Suite& suite = suites.emplace_back(Suite{name, {}});
    for (const Entry& shape : shapes.items(10'000)) {
      Config values;
      if (shape.json().is_string()) {
        suite.shapes.push_back(shape.text());
        continue;
      }
      for (const auto& [field, value] : shape.members(Problem::kMaxFields))
        values[field] = value.integer();
      suite.shapes.push_back(to_string(values));
    }
    if (suite.shapes.empty()) shapes.refuse("a suite needs at least one shape");
  }
  return suites;
}

}  // namespace

void compile_fields_in(const Expression& expression, Manifest& manifest) {
  for (Field& field : manifest.fields) {
    if (expression.names().contains(field.name)) field.kind = Field::Kind::constant;
  }
}

Names read_space(const Entry& root, Manifest& manifest) {
  Names names;
  std::vector<std::string> taken;
  const auto claim = [&](const std::string& name, const Entry& entry, bool ignores_case) {
    if (!is_identifier(name))
      entry.refuse(fmt::format("{} must be letters, digits and underscores, with no digit first",
                               quote(name)));
    const auto is_same = [&](const std::string& other) {
      return ignores_case ? equal_ignoring_case(name, other) : name == other;
    };
    if (std::any_of(taken.begin(), taken.end(), is_same))
      entry.refuse(fmt::format("the name {} is used twice", quote(name)));
    taken.push_back(name);
  };
  const auto members_of = [&](const char* key) {
    return root.find(key) ? root.at(key).members(kMostParameters)
                          : std::vector<std::pair<std::string, Entry>>();
  };

  for (const Entry& entry : root.items_of("shape", Problem::kMaxFields))
    claim(manifest.fields.emplace_back(read_field(entry)).name, entry, true);
  names.fields = taken;
  for (const auto& [name, entry] : members_of("parameters")) {
    claim(name, entry, false);
    manifest.parameters.push_back(read_parameter(name, entry));
  }
  names.all = taken;
  for (const auto& [name, entry] : members_of("constants")) {
    if (std::find(names.fields.begin(), names.fields.end(), name) == names.fields.end())
      claim(name, entry, false);
    compile_fields_in(manifest.constants.emplace(name, entry.expression(names.all)).first->second,
                      manifest);
  }
  if (const auto suites = root.find("suites")) manifest.suites = read_suites(*suites);
  return names;
}

void read_constraints(const Entry& root, std::vector<std::string> names, Manifest& manifest) {
  for (const Variable& variable : manifest.variables) {
    if (variable.role == Role::scalar && variable.operand &&
        std::ranges::count(names, variable.name) == 0)
      names.push_back(variable.name);
  }
  for (const Entry& entry : root.items_of("constraints", kMostConstraints))
    manifest.constraints.push_back(entry.expression(names));
}

}  // namespace hone::manifest
