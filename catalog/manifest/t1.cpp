#include "catalog/manifest/t1.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/manifest/python_list.hpp"
#include "core/compiler_options.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

constexpr std::array kAxes = {"X", "Y", "Z"};
constexpr std::pair<const char*, const char*> kT1Types[] = {
    {"bool", "bool"},  {"int8", "i8"},  {"uint8", "u8"},   {"int16", "i16"}, {"uint16", "u16"},
    {"int32", "i32"},  {"int", "i32"},  {"uint32", "u32"}, {"uint", "u32"},  {"int64", "i64"},
    {"uint64", "u64"}, {"half", "f16"}, {"float", "f32"},  {"double", "f64"}};

class T1Reader {
 public:
  T1Reader(const Entry& root, std::vector<std::string>& warnings)
      : root_(root), kernel_(root.at("KernelSpecification")), warnings_(warnings) {}

  Json read() && {
    refuse_other_languages();
    pass_over(root_, {"$schema", "General", "ConfigurationSpace", "KernelSpecification"});
    pass_over(kernel_, {"Language", "CompilerOptions", "BenchmarkName", "KernelName", "KernelFile",
                        "GlobalSizeType", "LocalSize", "GlobalSize", "GridDivX", "GridDivY",
                        "GridDivZ", "ProblemSize", "SharedMemory", "Arguments"});
    if (const auto general = root_.find("General"); general && general->find("BenchmarkName"))
      manifest_["name"] = general->at("BenchmarkName").text();
    manifest_["source"] = kernel_.at("KernelFile").text();
    // Sources that were written for Kernel Tuner define their own parameters without this.
    manifest_["options"] = {"-Dkernel_tuner=1"};
    for (const Entry& option : kernel_.items_of("CompilerOptions", 64)) read_option(option);
    read_space(root_.at("ConfigurationSpace"));
    read_launch();
    for (const Entry& argument : kernel_.at("Arguments").items(64)) read_argument(argument);
    manifest_["steps"] = {step_};
    return std::move(manifest_);
  }

 private:
  void warn(const Entry& entry, std::string_view what) {
    warnings_.push_back(fmt::format("{}: {}", entry.where(), what));
  }

  void pass_over(const Entry& object, const std::vector<std::string_view>& honoured) {
    for (const auto& [key, entry] : object.members(64)) {
      const auto is_it = [&name = key](std::string_view each) {
        return equal_ignoring_case(name, each);
      };
      if (!entry.json().is_null() && std::ranges::none_of(honoured, is_it))
        warn(entry, "hone does not use this");
    }
  }

  void refuse_other_languages() const {
    if (const Entry language = kernel_.at("Language");
        !equal_ignoring_case(language.text(), "CUDA"))
      language.refuse(fmt::format(
          "hone compiles CUDA, and not {}. Name a CUDA version of the kernel, with its arguments",
          quote(language.text())));
    if (const Entry file = kernel_.at("KernelFile"); file.text().ends_with(".hip"))
      file.refuse("hone compiles CUDA, and this is a HIP file. Name the kernel's .cu file");
  }

  void read_option(const Entry& entry) {
    try {
      checked_compiler_option(entry.text());
    } catch (const Error& error) {
      entry.refuse(error.what());
    }
    manifest_["options"].push_back(entry.text());
  }

  void read_space(const Entry& space) {
    pass_over(space, {"TuningParameters", "Conditions"});
    for (const Entry& parameter : space.at("TuningParameters").items(64)) {
      const Entry listed = parameter.at("Values");
      std::vector<Value> values;
      if (listed.json().is_string()) values = read_python_list(listed);
      for (const Entry& item :
           listed.json().is_string() ? std::vector<Entry>() : listed.items(4096))
        values.push_back(to_value(item.json()).value_or(""));
      if (values.empty()) listed.refuse("it has no values");
      if (const auto usual = parameter.find("Default")) put_first(values, *usual);
      const std::string name = parameter.at("Name").identifier();
      Json& own = manifest_["parameters"][name] = Json::array();
      for (const Value& value : values) own.push_back(to_json(value));
      const auto [least, most] = std::ranges::minmax(values);
      spellings_[fmt::format("min({})", name)] = to_string(least);
      spellings_[fmt::format("max({})", name)] = to_string(most);
    }
    for (const Entry& condition : space.items_of("Conditions", 256))
      manifest_["constraints"].push_back(condition.at("Expression").text());
  }

  /// The default config has the first value of each parameter.
  void put_first(std::vector<Value>& values, const Entry& usual) {
    const std::vector<Entry> given = usual.items(1);
    const auto found =
        given.empty() ? values.end() : std::ranges::find(values, to_value(given[0].json()));
    if (found == values.end())
      return warn(usual, "it is not among the values, so the first counts");
    std::rotate(values.begin(), found, found + 1);
  }

  std::string expression(const Entry& entry) const {
    std::string text = entry.json().is_string() ? entry.text() : std::to_string(entry.integer());
    for (const auto& [from, to] : spellings_) {
      for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
    }
    return text;
  }

  void read_launch() {
    const std::vector<Entry> problem = kernel_.items_of("ProblemSize", 3);
    for (std::size_t axis = 0; axis < problem.size(); ++axis)
      spellings_[fmt::format("ProblemSize[{}]", axis)] = "(" + expression(problem[axis]) + ")";
    const auto side = [&](const char* key, const char* axis) {
      const std::optional<Entry> given = kernel_.at(key).find(axis);
      return given ? expression(*given) : "1";
    };
    const auto type = kernel_.find("GlobalSizeType");
    const bool counts_threads = type && !equal_ignoring_case(type->text(), "CUDA");
    step_["kernel"] = kernel_.at("KernelName").text();
    for (std::size_t axis = 0; axis < kAxes.size(); ++axis) {
      const std::string threads = side("LocalSize", kAxes[axis]);
      step_["block"].push_back(threads);
      // As in Kernel Tuner, a ProblemSize goes before the GlobalSize.
      if (problem.empty()) {
        step_["grid"].push_back(fmt::format("ceil_div({}, {})", side("GlobalSize", kAxes[axis]),
                                            counts_threads ? threads : "1"));
        continue;
      }
      std::vector<std::string> divisors;
      for (const Entry& each : kernel_.items_of(fmt::format("GridDiv{}", kAxes[axis]), 16))
        divisors.push_back(expression(each));
      if (divisors.empty()) divisors.push_back(threads);
      step_["grid"].push_back(fmt::format("ceil_div({}, ({}))",
                                          axis < problem.size() ? expression(problem[axis]) : "1",
                                          fmt::join(divisors, ") * (")));
    }
    if (const auto shared = kernel_.find("SharedMemory"))
      step_["shared_bytes"] = expression(*shared);
  }

  void read_argument(const Entry& entry) {
    pass_over(entry, {"Name", "Type", "MemoryType", "AccessType", "MemType", "FillType",
                      "FillValue", "Size", "Output"});
    std::vector<std::string> types;
    for (const auto& type : kT1Types) types.emplace_back(type.first);
    Json argument = {{"name", entry.at("Name").identifier()},
                     {"type", kT1Types[entry.at("Type").one_of(types)].second}};
    step_["arguments"].push_back(argument["name"]);
    const auto is = [&](const char* key, const char* word) {
      return entry.find(key) && equal_ignoring_case(entry.at(key).text(), word);
    };
    const Json value = entry.find("FillValue") ? entry.at("FillValue").json() : Json(1);
    if (entry.at("MemoryType").one_of({"Scalar", "Vector"}) == 0) {
      argument.update({{"role", "scalar"}, {"value", value}});
    } else {
      const bool is_written = is("AccessType", "WriteOnly") || is("AccessType", "ReadWrite") ||
                              (entry.find("Output") && entry.at("Output").json() == 1);
      // T1 gives an output its first values too, and the kernel need not write all of it.
      argument["role"] = is_written ? "inout" : is("MemType", "Constant") ? "constant" : "in";
      argument["size"] = expression(entry.at("Size"));
      argument["data"] = entry.at("FillType").one_of({"Constant", "Random"}) == 0
                             ? Json{{"distribution", "constant"}, {"value", value}}
                             : Json{{"distribution", "uniform"}, {"low", 0}, {"high", value}};
    }
    manifest_["arguments"].push_back(std::move(argument));
  }

  const Entry& root_;
  Entry kernel_;
  std::vector<std::string>& warnings_;
  std::map<std::string, std::string> spellings_;  ///< What T1's expressions have, and ours do not.
  Json manifest_;
  Json step_;
};

}  // namespace

bool is_t1(const Entry& root) { return root.find("KernelSpecification").has_value(); }

Json manifest_of_t1(const Entry& root, std::vector<std::string>& warnings) {
  return T1Reader(root, warnings).read();
}

}  // namespace hone::manifest
