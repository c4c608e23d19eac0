#include "catalog/manifest/read_steps.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/manifest/read_variables.hpp"
#include "catalog/manifest/user_sources.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

constexpr std::size_t kMostSteps = 256;
constexpr std::size_t kMostListed = 64;

using NameList = std::vector<std::string>;

std::vector<std::pair<std::string, Entry>> constants_of(const Entry& step) {
  const std::optional<Entry> constants = step.find("constants");
  return constants ? constants->members(kMostListed) : decltype(constants->members(0))();
}

/// The sources are read once for all the steps, so they must know every step's macros.
NameList step_constant_names(const Entry& root) {
  NameList names;
  for (const char* key : {"steps", "reference"}) {
    for (const Entry& step : root.items_of(key, kMostSteps)) {
      for (const auto& constant : constants_of(step)) names.push_back(constant.first);
    }
  }
  return names;
}

std::vector<std::filesystem::path> include_folders(const Entry& root, const Manifest& manifest) {
  std::vector<std::filesystem::path> folders;
  for (const Entry& entry : root.items_of("includes", kMostListed)) {
    folders.push_back(manifest.folder / entry.text());
    if (std::error_code ignored; !is_directory(folders.back(), ignored))
      entry.refuse(fmt::format("there is no folder {}. Paths are relative to the manifest",
                               folders.back().string()));
  }
  return folders;
}

class StepReader {
 public:
  StepReader(const Entry& root, const Names& names, const std::vector<Variable>& own_arguments,
             Manifest& manifest)
      : root_(root),
        names_(names),
        own_arguments_(own_arguments),
        manifest_(manifest),
        sources_(manifest, include_folders(root, manifest), step_constant_names(root)) {}

  void read() {
    manifest_.steps =
        root_.find("steps") ? read_list(root_.at("steps")) : Steps{read_kernel_call(root_)};
    is_reference_ = true;
    if (const auto reference = root_.find("reference")) manifest_.reference = read_list(*reference);
    for (Variable& variable : manifest_.variables)
      variable.is_bool |= sources_.bools().contains(variable.name);
    manifest_.sources = sources_.tree();
    manifest_.digest = digest({manifest_.digest, sources_.digest()});
  }

 private:
  Steps read_list(const Entry& list) {
    Steps steps;
    for (const Entry& entry : list.items(kMostSteps)) {
      steps.push_back(read_step(entry));
      if (const auto name = entry.find("name"))
        std::visit([&](auto& step) { step.stage = name->identifier(); }, steps.back());
    }
    if (steps.empty()) list.refuse("it needs at least one step");
    return steps;
  }

  Steps::value_type read_step(const Entry& entry) {
    if (const auto gemm = entry.find("gemm")) {
      entry.allow({"gemm", "name"});
      return read_gemm_call(*gemm);
    }
    if (const auto cleared = entry.find("clear")) {
      entry.allow({"clear", "name"});
      ClearCall call{"clear", read_array(*cleared)};
      if (call.array.role == Role::in) cleared->refuse("it is written, so its role cannot be in");
      return call;
    }
    if (entry.json().is_object())
      entry.allow(with_launch_keys({"name", "constants", "when", "gemm", "clear"}));
    return read_kernel_call(entry);
  }

  Variable read_array(const Entry& name) const {
    const auto found = std::ranges::find(manifest_.variables, name.text(), &Variable::name);
    if (found == manifest_.variables.end()) {
      NameList known;
      for (const Variable& each : manifest_.variables) known.push_back(each.name);
      name.refuse(
          fmt::format("there is no array {}. {}", quote(name.text()), suggest(name.text(), known)));
    }
    if (found->role == Role::scalar) name.refuse("it must name an array, and not a scalar");
    Variable array = *found;
    array.member.reset();
    return array;
  }

  Variable read_tensor_map(const Entry& entry, const NameList& names) const {
    entry.allow({"array", "box", "swizzle", "size", "strides"});
    const Entry name = entry.at("array");
    Variable array = read_array(name);
    if (array.alignment < 16) name.refuse("TMA needs an array with an alignment of at least 16");
    if (array.format != nullptr && !array.is_fp8()) name.refuse("TMA has no complex types");
    array.where = entry.where();
    Mapping& mapping = array.mapping.emplace(Mapping{read_expressions(entry.at("box"), 8, names)});
    const std::optional<Entry> size = entry.find("size");
    mapping.extents = size ? read_expressions(*size, 8, names) : array.extents;
    const std::size_t rank = mapping.extents.size();
    if (rank == 0 || rank > 5) size.value_or(name).refuse("TMA needs an array of 1 to 5 extents");
    if (mapping.box.size() != rank) {
      entry.at("box").refuse(
          fmt::format("it needs a side for each of the {} extents of {}", rank, array.name));
    }
    if (const auto strides = entry.find("strides")) {
      mapping.strides = read_expressions(*strides, 8, names);
      if (mapping.strides.size() != rank)
        strides->refuse(fmt::format("it needs one for each of the {} extents", rank));
    }
    if (const auto swizzle = entry.find("swizzle")) {
      const i64 bytes = swizzle->integer();
      if (bytes != 0 && bytes != 32 && bytes != 64 && bytes != 128)
        swizzle->refuse("it must be 0, 32, 64 or 128");
      mapping.swizzle_bytes = static_cast<int>(bytes);
    }
    return array;
  }

  /// One of the manifest's variables, all those of a struct, or a scalar, a null pointer or a
  /// tensor map that is made on the spot.
  std::vector<Variable> read_passed(const Entry& entry, const NameList& names) const {
    if (entry.json().is_null()) return {null_pointer(entry, "null")};
    if (entry.json().is_object()) {
      if (const auto map = entry.find("tensor_map")) {
        entry.allow({"tensor_map"});
        return {read_tensor_map(*map, names)};
      }
      entry.allow({"type", "value", "tensor_map"});
      return {read_scalar(entry, "a value", names)};
    }
    NameList known = names;
    std::vector<Variable> named;
    for (const Variable& variable : manifest_.variables) {
      known.emplace_back(variable.argument_name());
      if (entry.json() == known.back()) {
        named.push_back(variable);
      } else if (entry.json() == variable.name) {
        named.emplace_back(variable).member.reset();
      }
    }
    if (!named.empty()) return named;
    // This is only for the suggestion, if it is a misspelt variable.
    if (entry.json().is_string() && is_identifier(entry.text())) entry.expression(known);
    const Number value = read_number(entry, names);
    const DType type = entry.json().is_boolean()               ? DType::u8
                       : std::holds_alternative<double>(value) ? DType::f32
                                                               : DType::i32;
    return {{entry.json().is_string() ? entry.text() : "a value",
             entry.where(),
             Role::scalar,
             type,
             {},
             value}};
  }

  /// Returns the names that the step's expressions may use.
  NameList read_constants(const Entry& step, KernelCall& call) {
    NameList names = names_.all;
    if (&step == &root_) return names;
    for (const auto& [name, entry] : constants_of(step)) {
      if (!is_identifier(name)) entry.refuse(fmt::format("{} cannot name a macro", quote(name)));
      const Expression& constant =
          call.constants.emplace(name, entry.expression(names_.all)).first->second;
      compile_fields_in(constant, manifest_);
      if (std::ranges::count(names_.fields, name) > 0 && constant.sole_name() != name)
        entry.refuse(fmt::format("{} is a field of the shape, so it can only be itself", name));
      names.push_back(name);
    }
    return names;
  }

  /// The step's own, or else that of the top level. Returns its place among the sources.
  std::size_t add_source(const Entry& step) {
    const Entry& owner = step.find("source") || step.find("code") ? step : root_;
    if (!owner.find("code")) return sources_.add_file(owner.at("source"));
    if (owner.find("source")) owner.refuse("it has both 'source' and 'code'. Remove one");
    return sources_.add_code(owner.at("code"));
  }

  /// A step is an object or just a kernel's name. What it leaves out comes from the top level.
  KernelCall read_kernel_call(const Entry& entry) {
    const auto find = [&](const char* key) {
      return entry.find(key) ? entry.find(key) : root_.find(key);
    };
    const auto require = [&](const char* key) { return find(key) ? *find(key) : entry.at(key); };
    const Entry kernel = entry.json().is_string() ? entry : entry.at("kernel");
    KernelCall call{.entry = kernel.text(), .arguments = own_arguments_};
    const NameList names = read_constants(entry, call);
    call.grid = read_expressions(require("grid"), 3, names);
    call.block = read_expressions(require("block"), 3, names);
    call.persistent = (entry.find("persistent") ? entry : root_).flag("persistent");
    try {
      call.stage = Kernel{.entry = call.entry}.symbol();
      Kernel{.entry = call.entry}.stub();
    } catch (const Error& error) {
      kernel.refuse(error.what());
    }
    if (const auto cluster = find("cluster")) call.cluster = read_expressions(*cluster, 3, names);
    if (const auto shared = find("shared_bytes")) call.shared_bytes = shared->expression(names);
    if (const auto when = entry.find("when")) call.condition = when->expression(names);
    if (const auto compiler = find("compiler"))
      call.needs_nvcc = compiler->one_of({"nvrtc", "nvcc"}) == 1;
    for (const Entry& option :
         (entry.find("options") ? entry : root_).items_of("options", kMostListed)) {
      for (const Expression& each : call.options.emplace_back(option, names).expressions())
        compile_fields_in(each, manifest_);
    }
    if (const auto passed = &entry == &root_ ? std::nullopt : entry.find("arguments")) {
      call.arguments.clear();
      for (const Entry& item : passed->items(kMostVariables))
        std::ranges::move(read_passed(item, names), std::back_inserter(call.arguments));
    }
    const std::string label = fmt::format("{}: {}", manifest_.path.filename().string(),
                                          entry.key().empty() ? "arguments" : entry.key());
    sources_.complete(call, add_source(entry), kernel, label, is_reference_);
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
      Variable& matrix = call.matrices.emplace_back(read_array(entry.at(key)));
      if (!is_floating(matrix.type) || matrix.format != nullptr)
        entry.at(key).refuse("it must name an array of f16, bf16, f32 or f64");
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
  const Names& names_;
  const std::vector<Variable>& own_arguments_;
  Manifest& manifest_;
  UserSources sources_;
  bool is_reference_ = false;
};

}  // namespace

std::vector<std::string> with_launch_keys(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"source", "code", "kernel", "grid", "block", "cluster", "shared_bytes",
                           "persistent", "arguments", "options", "compiler"});
  return keys;
}

void read_steps(const Entry& root, const Names& names, const std::vector<Variable>& own_arguments,
                Manifest& manifest) {
  StepReader(root, names, own_arguments, manifest).read();
}

}  // namespace hone::manifest
