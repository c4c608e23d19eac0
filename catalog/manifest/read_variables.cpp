#include "catalog/manifest/read_variables.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

/// Sets the type, the format and `is_bool`.
void read_type(const Entry& entry, Variable& variable) {
  std::vector<std::string> names(kDTypeNames.begin(), kDTypeNames.end());
  names.emplace_back("bool");
  for (const Format& format : kFormats) names.emplace_back(format.name);
  const std::size_t index = entry.one_of(names);
  variable.is_bool = index == kDTypeNames.size();
  variable.type = index < kDTypeNames.size() ? static_cast<DType>(index) : DType::u8;
  if (index <= kDTypeNames.size()) return;
  variable.format = &kFormats[index - kDTypeNames.size() - 1];
  variable.type = variable.format->storage;
}

std::string read_symbol(const Entry& entry) {
  std::string symbol = entry.text();
  for (const std::string_view part : split(symbol, ':')) {
    if (symbol.empty() || (!part.empty() && !is_identifier(part)))
      entry.refuse(fmt::format("{} is not the name of a variable", quote(symbol)));
  }
  return symbol;
}

/// It goes into generated source, so it may hold only names, dots and indices.
std::string read_designator(const Entry& entry) {
  std::string designator = entry.text();
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  for (std::string_view part : split(designator, '.')) {
    while (part.ends_with(']') && part.find('[') != std::string_view::npos) {
      const std::size_t open = part.rfind('[');
      const std::string_view index = part.substr(open + 1, part.size() - open - 2);
      if (index.empty() || !std::ranges::all_of(index, is_digit)) break;
      part = part.substr(0, open);
    }
    if (!is_identifier(part)) {
      entry.refuse(fmt::format("{} must name a member, as scale, size.x and weights[2] do",
                               quote(designator)));
    }
  }
  return designator;
}

class VariableReader {
 public:
  VariableReader(const Names& names, Manifest& manifest) : names_(names), manifest_(manifest) {}

  void add_argument(const Entry& entry) {
    if (!entry.json().is_object() || !entry.find("fields")) {
      entry.allow({"name", "role", "type", "size", "value", "data", "alignment", "symbol",
                   "may_be_trivial", "description", "fields"});
      add(read_argument(entry, claim(entry), entry.at("role")), entry);
      return;
    }
    entry.allow({"name", "role", "fields", "description"});
    entry.at("role").one_of({"scalar"});
    const std::string name = claim(entry);
    int end = 0;
    for (const Entry& field : entry.at("fields").items(kMostVariables)) {
      Variable member = read_member(field, name, end);
      end = member.member->offset + member.passed_bytes();
      add(std::move(member), field);
    }
    if (end == 0) entry.at("fields").refuse("a struct needs at least one");
  }

  void add_scratch(const Entry& entry) {
    entry.allow({"name", "type", "size"});
    Variable array{claim(entry),
                   entry.where(),
                   Role::inout,
                   {},
                   read_expressions(entry.at("size"), 8, names_.all)};
    read_type(entry.at("type"), array);
    add(std::move(array), entry);
  }

 private:
  std::string claim(const Entry& entry) {
    std::string name = entry.at("name").identifier();
    if (!taken_.insert(name).second)
      entry.refuse(fmt::format("the name {} is used twice", quote(name)));
    return name;
  }

  void add(Variable variable, const Entry& entry) {
    if (std::ranges::count(manifest_.variables, variable.name, &Variable::name) > 0)
      entry.refuse(fmt::format("the name {} is used twice", quote(variable.name)));
    if (operands_ > static_cast<int>(kMostVariables))
      entry.refuse(fmt::format("there are over {} arguments and fields", kMostVariables));
    manifest_.variables.push_back(std::move(variable));
  }

  /// The members before it end at `end`.
  Variable read_member(const Entry& entry, const std::string& parent, int end) {
    constexpr i64 kMostGap = 64;
    entry.allow({"name", "role", "type", "size", "value", "data", "alignment", "offset",
                 "may_be_trivial", "description"});
    const std::string designator = read_designator(entry.at("name"));
    const std::optional<Entry> role = entry.find("size") ? entry.at("role") : entry.find("role");
    Variable variable = read_argument(entry, parent + "." + designator, role);
    if (!variable.symbol.empty()) entry.at("role").refuse("a field cannot be a constant");
    const std::optional<Entry> given = entry.find("offset");
    const i64 offset = given ? given->integer() : round_up(end, variable.passed_bytes());
    if (offset < end || offset > end + kMostGap)
      given->refuse(fmt::format("it must be from {} to {}", end, end + kMostGap));
    variable.member = {designator, static_cast<int>(offset), given.has_value(), end == 0};
    return variable;
  }

  /// With no role it is a scalar.
  Variable read_argument(const Entry& entry, std::string name, const std::optional<Entry>& given) {
    // By spelling, the nearest to both is inout, which would turn checks off.
    for (const std::string meant : {"in", "out"}) {
      if (given && equal_ignoring_case(given->text(), meant + "put"))
        given->refuse(fmt::format("that role is written '{}'", meant));
    }
    std::vector<std::string> roles(kRoleNames.begin(), kRoleNames.end());
    roles.insert(roles.end(), {"constant", "null"});
    const auto chosen = given ? given->one_of(roles) : static_cast<std::size_t>(Role::scalar);
    if (roles[chosen] == "null") {
      entry.allow({"name", "role", "offset", "description"});
      return null_pointer(entry, std::move(name));
    }
    const bool is_constant = chosen == kRoleNames.size();
    const Role role = is_constant ? Role::in : static_cast<Role>(chosen);
    if (const auto symbol = entry.find("symbol"); symbol && !is_constant)
      symbol->refuse("it goes with the role constant");
    for (const char* key :
         role == Role::scalar ? std::vector{"size", "data", "alignment"} : std::vector{"value"}) {
      if (const auto misplaced = entry.find(key))
        misplaced->refuse(role == Role::scalar
                              ? "a scalar has just a value"
                              : "an array has a size, and its test values go in 'data'");
    }
    if (role == Role::scalar) {
      Variable scalar = read_scalar(entry, std::move(name), names_.all);
      const auto* computed = std::get_if<Expression>(&scalar.value);
      const auto is_field = [&](const std::string& name) {
        return std::find(names_.fields.begin(), names_.fields.end(), name) != names_.fields.end();
      };
      if (computed == nullptr ||
          std::all_of(computed->names().begin(), computed->names().end(), is_field))
        scalar.operand = operands_++;
      return scalar;
    }
    Variable array{std::move(name),
                   entry.where(),
                   role,
                   {},
                   read_expressions(entry.at("size"), 8, names_.fields)};
    read_type(entry.at("type"), array);
    array.operand = operands_++;
    array.may_be_trivial = entry.flag("may_be_trivial");
    if (is_constant) array.symbol = read_symbol(entry.find("symbol").value_or(entry.at("name")));
    if (const auto data = entry.find("data")) array.data = read_data(*data);
    if (const auto alignment = entry.find("alignment")) {
      const i64 bytes = alignment->integer();
      if (bytes < 1 || bytes > 256 || (bytes & (bytes - 1)) != 0)
        alignment->refuse("it must be a power of two up to 256");
      array.alignment = static_cast<int>(bytes);
    }
    return array;
  }

  Data read_data(const Entry& entry) const {
    if (entry.json().is_string())
      return {.kind = Data::Kind::file, .file = manifest_.folder / entry.text()};
    entry.allow({"distribution", "mean", "std", "low", "high", "value"});
    Data data{static_cast<Data::Kind>(
        entry.at("distribution").one_of({"normal", "uniform", "constant"}))};
    const std::array<std::vector<std::string>, 3> keys = {{{"distribution", "mean", "std"},
                                                           {"distribution", "low", "high"},
                                                           {"distribution", "value"}}};
    const std::vector<std::string>& own = keys.at(static_cast<std::size_t>(data.kind));
    entry.allow(own);
    if (const auto first = entry.find(own[1])) data.first = read_number(*first, names_.fields);
    if (const auto second = own.size() > 2 ? entry.find(own[2]) : std::nullopt)
      data.second = read_number(*second, names_.fields);
    return data;
  }

  const Names& names_;
  Manifest& manifest_;
  std::set<std::string> taken_;
  int operands_ = 0;
};

}  // namespace

Number read_number(const Entry& entry, const std::vector<std::string>& names) {
  if (entry.json().is_number_float()) return entry.number();
  return entry.expression(names);
}

std::vector<Expression> read_expressions(const Entry& entry, std::size_t most,
                                         const std::vector<std::string>& names) {
  std::vector<Expression> all;
  for (const Entry& item : entry.items(most)) all.push_back(item.expression(names));
  return all;
}

Variable null_pointer(const Entry& entry, std::string name) {
  return {.name = std::move(name),
          .where = entry.where(),
          .role = Role::scalar,
          .type = DType::u64,
          .is_null = true};
}

Variable read_scalar(const Entry& entry, std::string name, const std::vector<std::string>& names) {
  Variable scalar{std::move(name), entry.where(), Role::scalar};
  read_type(entry.at("type"), scalar);
  scalar.value = read_number(entry.at("value"), names);
  if (scalar.format != nullptr) {
    entry.at("type").refuse(
        scalar.is_fp8() ? "a scalar cannot be an 8-bit float. Pass an f32"
                        : R"(pass a complex number as a struct, with the "fields" x and y)");
  }
  return scalar;
}

std::vector<Variable> read_variables(const Entry& root, const Names& names, Manifest& manifest) {
  VariableReader reader(names, manifest);
  for (const Entry& entry : root.at("arguments").items(kMostVariables)) reader.add_argument(entry);
  std::vector<Variable> passed = manifest.variables;
  std::erase_if(passed, [](const Variable& each) { return !each.symbol.empty(); });
  if (std::ranges::none_of(passed, [](const Variable& each) {
        return each.role == Role::out || each.role == Role::inout;
      })) {
    root.at("arguments").refuse("none has the role out or inout, so no result could be checked");
  }
  for (const Entry& entry : root.items_of("scratch", kMostVariables)) reader.add_scratch(entry);
  return passed;
}

}  // namespace hone::manifest
