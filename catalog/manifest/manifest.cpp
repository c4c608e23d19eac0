#include "catalog/manifest/manifest.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/manifest/read_space.hpp"
#include "catalog/manifest/unused.hpp"
#include "catalog/manifest/user_sources.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone::manifest {
namespace {

constexpr i64 kMostManifestBytes = 1 << 20;
constexpr std::size_t kMostVariables = 64;
constexpr std::size_t kMostSteps = 256;

std::vector<std::string> with_launch_keys(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"source", "kernel", "grid", "block", "cluster", "shared_bytes",
                           "persistent", "arguments"});
  return keys;
}

DType read_type(const Entry& entry) {
  std::vector<std::string> names(kDTypeNames.begin(), kDTypeNames.end());
  names.emplace_back("bool");
  const std::size_t index = entry.one_of(names);
  return index < kDTypeNames.size() ? static_cast<DType>(index) : DType::u8;
}

std::string read_symbol(const Entry& entry) {
  std::string symbol = entry.text();
  for (const std::string_view part : split(symbol, ':')) {
    if (symbol.empty() || (!part.empty() && !is_identifier(part)))
      entry.refuse(fmt::format("{} is not the name of a variable", quote(symbol)));
  }
  return symbol;
}

Number read_number(const Entry& entry, const std::vector<std::string>& names) {
  if (entry.json().is_number_float()) return entry.number();
  return entry.expression(names);
}

class Reader {
 public:
  Reader(const Entry& root, Manifest& manifest)
      : root_(root),
        manifest_(manifest),
        names_(read_space(root, manifest)),
        sources_(manifest, include_folders()) {}

  void read() {
    for (const Entry& entry : root_.at("arguments").items(kMostVariables))
      add_variable(read_argument(entry), entry);
    std::ranges::copy_if(manifest_.variables, std::back_inserter(own_arguments_),
                         [](const Variable& each) { return each.symbol.empty(); });
    read_constraints(root_, names_.all, manifest_);
    if (std::none_of(own_arguments_.begin(), own_arguments_.end(), [](const Variable& each) {
          return each.role == Role::out || each.role == Role::inout;
        })) {
      root_.at("arguments").refuse("none has the role out or inout, so no result could be checked");
    }
    for (const Entry& entry : root_.items_of("scratch", kMostVariables)) {
      entry.allow({"name", "type", "size"});
      add_variable({entry.at("name").identifier(), entry.where(), Role::inout,
                    read_type(entry.at("type")), expressions(entry.at("size"), 8, names_.all)},
                   entry);
    }
    manifest_.steps =
        root_.find("steps") ? read_steps(root_.at("steps")) : Steps{read_kernel_call(root_)};
    is_reference_ = true;
    if (const auto reference = root_.find("reference"))
      manifest_.reference = read_steps(*reference);
    for (Variable& variable : manifest_.variables)
      variable.is_bool |= sources_.bools().contains(variable.name);
    manifest_.sources = sources_.tree();
    manifest_.digest = digest({manifest_.digest, sources_.digest()});
    refuse_unused_constants(manifest_);
    manifest_.warnings = unused_macro_warnings(manifest_);
  }

 private:
  std::vector<std::filesystem::path> include_folders() const {
    std::vector<std::filesystem::path> folders;
    for (const Entry& entry : root_.items_of("includes", 64)) {
      folders.push_back(manifest_.path.parent_path() / entry.text());
      if (std::error_code ignored; !is_directory(folders.back(), ignored))
        entry.refuse(fmt::format("there is no folder {}. Paths are relative to the manifest",
                                 folders.back().string()));
    }
    return folders;
  }

  static std::vector<Expression> expressions(const Entry& entry, std::size_t most,
                                             const std::vector<std::string>& names) {
    std::vector<Expression> all;
    for (const Entry& item : entry.items(most)) all.push_back(item.expression(names));
    return all;
  }

  void add_variable(Variable variable, const Entry& entry) {
    const auto is_same = [&](const Variable& other) { return other.name == variable.name; };
    if (std::any_of(manifest_.variables.begin(), manifest_.variables.end(), is_same))
      entry.refuse(fmt::format("the name {} is used twice", quote(variable.name)));
    manifest_.variables.push_back(std::move(variable));
  }

  Variable read_scalar(const Entry& entry, std::string name) const {
    Variable scalar{std::move(name),
                    entry.where(),
                    Role::scalar,
                    read_type(entry.at("type")),
                    {},
                    read_number(entry.at("value"), names_.all)};
    if (is_floating(scalar.type) && size_of(scalar.type) == 2)
      entry.at("type").refuse("a scalar cannot be a 16-bit float. Pass an f32");
    return scalar;
  }

  Variable read_argument(const Entry& entry) {
    entry.allow({"name", "role", "type", "size", "value", "data", "alignment", "symbol",
                 "may_be_trivial", "description"});
    // By spelling, the nearest to both is inout, which would turn checks off.
    for (const std::string meant : {"in", "out"}) {
      if (equal_ignoring_case(entry.at("role").text(), meant + "put"))
        entry.at("role").refuse(fmt::format("that role is written '{}'", meant));
    }
    std::vector<std::string> roles(kRoleNames.begin(), kRoleNames.end());
    roles.emplace_back("constant");
    const std::size_t chosen = entry.at("role").one_of(roles);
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
      Variable scalar = read_scalar(entry, entry.at("name").identifier());
      const auto* computed = std::get_if<Expression>(&scalar.value);
      const auto is_field = [&](const std::string& name) {
        return std::find(names_.fields.begin(), names_.fields.end(), name) != names_.fields.end();
      };
      if (computed == nullptr ||
          std::all_of(computed->names().begin(), computed->names().end(), is_field))
        scalar.operand = operands_++;
      return scalar;
    }
    Variable array{entry.at("name").identifier(), entry.where(), role, read_type(entry.at("type")),
                   expressions(entry.at("size"), 8, names_.fields)};
    array.operand = operands_++;
    array.is_bool = equal_ignoring_case(trim(entry.at("type").text()), "bool");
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
      return {.kind = Data::Kind::file, .file = manifest_.path.parent_path() / entry.text()};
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

  Steps read_steps(const Entry& list) {
    Steps steps;
    for (const Entry& entry : list.items(kMostSteps)) {
      if (entry.json().is_object())
        entry.allow(entry.find("gemm") ? std::vector<std::string>{"gemm", "name"}
                                       : with_launch_keys({"name", "gemm"}));
      entry.find("gemm") ? steps.emplace_back(read_gemm_call(entry.at("gemm")))
                         : steps.emplace_back(read_kernel_call(entry));
      if (const auto name = entry.find("name"))
        std::visit([&](auto& step) { step.stage = name->identifier(); }, steps.back());
    }
    if (steps.empty()) list.refuse("it needs at least one step");
    return steps;
  }

  Variable read_tensor_map(const Entry& entry) const {
    entry.allow({"array", "box", "swizzle"});
    std::vector<std::string> names;
    for (const Variable& each : manifest_.variables) names.push_back(each.name);
    const Entry name = entry.at("array");
    const auto found = std::ranges::find(manifest_.variables, name.text(), &Variable::name);
    if (found == manifest_.variables.end())
      name.refuse(
          fmt::format("there is no array {}. {}", quote(name.text()), suggest(name.text(), names)));
    Variable array = *found;
    if (array.role == Role::scalar) name.refuse("it must name an array, and not a scalar");
    if (array.alignment < 16) name.refuse("TMA needs an array with an alignment of at least 16");
    if (array.extents.empty() || array.extents.size() > 5)
      name.refuse("TMA needs an array of 1 to 5 extents");
    array.where = entry.where();
    array.mapping = {expressions(entry.at("box"), 8, names_.all)};
    if (array.mapping->box.size() != array.extents.size()) {
      entry.at("box").refuse(fmt::format("it needs a side for each of the {} extents of {}",
                                         array.extents.size(), array.name));
    }
    if (const auto swizzle = entry.find("swizzle")) {
      const i64 bytes = swizzle->integer();
      if (bytes != 0 && bytes != 32 && bytes != 64 && bytes != 128)
        swizzle->refuse("it must be 0, 32, 64 or 128");
      array.mapping->swizzle_bytes = static_cast<int>(bytes);
    }
    return array;
  }

  /// One of the manifest's variables, or a scalar or a tensor map that is made on the spot.
  Variable read_passed(const Entry& entry) const {
    if (entry.json().is_object()) {
      if (const auto map = entry.find("tensor_map")) {
        entry.allow({"tensor_map"});
        return read_tensor_map(*map);
      }
      entry.allow({"type", "value", "tensor_map"});
      return read_scalar(entry, "a value");
    }
    std::vector<std::string> known = names_.all;
    for (const Variable& variable : manifest_.variables) {
      if (entry.json() == variable.name) return variable;
      known.push_back(variable.name);
    }
    // This is only for the suggestion, if it is a misspelt variable.
    if (entry.json().is_string() && is_identifier(entry.text())) entry.expression(known);
    const Number value = read_number(entry, names_.all);
    return {entry.json().is_string() ? entry.text() : "a value",
            entry.where(),
            Role::scalar,
            entry.json().is_boolean()               ? DType::u8
            : std::holds_alternative<double>(value) ? DType::f32
                                                    : DType::i32,
            {},
            value};
  }

  /// A step is an object or just a kernel's name. What it leaves out comes from the top level.
  KernelCall read_kernel_call(const Entry& entry) {
    const auto find = [&](const char* key) {
      return entry.find(key) ? entry.find(key) : root_.find(key);
    };
    const auto require = [&](const char* key) { return find(key) ? *find(key) : entry.at(key); };
    const Entry kernel = entry.json().is_string() ? entry : entry.at("kernel");
    KernelCall call{.entry = kernel.text(),
                    .grid = expressions(require("grid"), 3, names_.all),
                    .block = expressions(require("block"), 3, names_.all),
                    .persistent = (entry.find("persistent") ? entry : root_).flag("persistent"),
                    .arguments = own_arguments_};
    try {
      call.stage = Kernel{.entry = call.entry}.symbol();
      Kernel{.entry = call.entry}.stub();
    } catch (const Error& error) {
      kernel.refuse(error.what());
    }
    if (const auto cluster = find("cluster")) call.cluster = expressions(*cluster, 3, names_.all);
    if (const auto shared = find("shared_bytes"))
      call.shared_bytes = shared->expression(names_.all);
    if (const auto passed = &entry == &root_ ? std::nullopt : entry.find("arguments")) {
      call.arguments.clear();
      for (const Entry& item : passed->items(kMostVariables))
        call.arguments.push_back(read_passed(item));
    }
    const std::string label = fmt::format("{}: {}", manifest_.path.filename().string(),
                                          entry.key().empty() ? "arguments" : entry.key());
    sources_.complete(call, require("source"), kernel, label, is_reference_);
    return call;
  }

  GemmCall read_gemm_call(const Entry& entry) const {
    entry.allow(
        {"m", "n", "k", "batch", "a", "b", "c", "transpose_a", "transpose_b", "alpha", "beta"});
    GemmCall call{"gemm",
                  {},
                  {},
                  {entry.flag("transpose_a"), entry.flag("transpose_b")},
                  entry.find("alpha") ? entry.at("alpha").number() : 1,
                  entry.find("beta") ? entry.at("beta").number() : 0};
    for (const char* key : {"m", "n", "k"})
      call.sizes.push_back(entry.at(key).expression(names_.all));
    call.sizes.push_back(entry.find("batch") ? entry.at("batch").expression(names_.all)
                                             : Expression("1", {}, entry.where()));
    for (const char* key : {"a", "b", "c"}) {
      Variable& matrix = call.matrices.emplace_back(read_passed(entry.at(key)));
      if (matrix.role == Role::scalar || matrix.mapping || !is_floating(matrix.type))
        entry.at(key).refuse("it must name an array of a floating type");
      matrix.where = entry.at(key).where();
    }
    const DType a = call.matrices[0].type;
    const DType c = call.matrices[2].type;
    if (a != call.matrices[1].type || (c != a && (size_of(a) != 2 || c != DType::f32)))
      entry.refuse("a and b must have one type, and c that or, for 16-bit floats, f32");
    if (call.matrices[2].role == Role::in)
      entry.at("c").refuse("it is written, so its role cannot be in");
    return call;
  }

  const Entry& root_;
  Manifest& manifest_;
  Names names_;
  UserSources sources_;
  std::vector<Variable> own_arguments_;
  int operands_ = 0;
  bool is_reference_ = false;
};

Tolerance read_tolerance(const Entry& entry) {
  entry.allow({"relative", "absolute"});
  const auto part = [&](const char* key) {
    const double value = entry.find(key) ? entry.at(key).number() : 0;
    if (value < 0) entry.at(key).refuse("it must not be negative");
    return static_cast<float>(value);
  };
  return {part("absolute"), part("relative")};
}

}  // namespace

Manifest read_manifest(const std::filesystem::path& path) {
  Manifest manifest{.path = std::filesystem::absolute(path).lexically_normal(), .shown_path = path};
  const std::string text = read_text(path, kMostManifestBytes);
  const Json json = parse_json(text, manifest.shown_path);
  const Entry root(json, manifest.shown_path);
  root.allow(with_launch_keys({"$schema", "name", "description", "includes", "shape", "parameters",
                               "constraints", "constants", "scratch", "steps", "reference",
                               "tolerance", "suites"}));
  if (root.find("kernel") && root.find("steps"))
    root.refuse("it has both 'kernel' and 'steps'. Make the kernel one of the steps");

  manifest.name = root.find("name") ? root.at("name").text() : path.stem().string();
  const auto is_awkward = [](unsigned char c) { return c == '@' || std::iscntrl(c) != 0; };
  if (manifest.name.empty() || manifest.name.size() > 200 ||
      std::any_of(manifest.name.begin(), manifest.name.end(), is_awkward)) {
    root.refuse("its name must have 1 to 200 characters, with no @ and no control character");
  }
  manifest.summary =
      root.find("description") ? root.at("description").text() : "From " + manifest.shown_path;
  if (const auto tolerance = root.find("tolerance"))
    manifest.tolerance = read_tolerance(*tolerance);
  for (const auto& [key, value] : json.items()) {
    const auto is_it = [&given = key](const char* other) {
      return equal_ignoring_case(given, other);
    };
    if (!std::ranges::any_of(std::array{"$schema", "description", "suites", "includes"}, is_it))
      manifest.digest = digest({manifest.digest, key, dump(value)});
  }
  Reader(root, manifest).read();
  manifest.edition = digest({manifest.digest, text});
  return manifest;
}

}  // namespace hone::manifest
