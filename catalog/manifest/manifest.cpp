#include "catalog/manifest/manifest.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/manifest/read_steps.hpp"
#include "catalog/manifest/read_variables.hpp"
#include "catalog/manifest/t1.hpp"
#include "catalog/manifest/unused.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone::manifest {
namespace {

constexpr i64 kMostManifestBytes = 1 << 20;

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

std::vector<std::span<const Variable>> KernelCall::parameters() const {
  std::vector<std::span<const Variable>> all;
  for (const Variable& argument : arguments) {
    if (argument.member && !argument.member->is_first) {
      all.back() = {all.back().data(), all.back().size() + 1};
    } else {
      all.emplace_back(&argument, 1);
    }
  }
  return all;
}

Manifest read_manifest(const std::filesystem::path& path) {
  Manifest manifest{.path = std::filesystem::absolute(path).lexically_normal(), .shown_path = path};
  const std::string text = read_text(path, kMostManifestBytes);
  Json json = parse_json(text, manifest.shown_path);
  if (const Entry given(json, manifest.shown_path); is_t1(given))
    json = manifest_of_t1(given, manifest.warnings);
  const Entry root(json, manifest.shown_path);
  root.allow(with_launch_keys({"$schema", "name", "description", "folder", "includes", "shape",
                               "parameters", "constraints", "constants", "scratch", "steps",
                               "reference", "tolerance", "suites"}));
  if (root.find("kernel") && root.find("steps"))
    root.refuse("it has both 'kernel' and 'steps'. Make the kernel one of the steps");

  manifest.folder = manifest.path.parent_path();
  if (const auto folder = root.find("folder")) manifest.folder /= folder->text();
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
    if (!std::ranges::any_of(std::array{"$schema", "description", "suites", "includes", "folder"},
                             is_it))
      manifest.digest = digest({manifest.digest, key, dump(value)});
  }
  const Names names = read_space(root, manifest);
  const std::vector<Variable> passed = read_variables(root, names, manifest);
  read_constraints(root, names.all, manifest);
  read_steps(root, names, passed, manifest);
  refuse_unused_constants(manifest);
  std::ranges::move(unused_macro_warnings(manifest), std::back_inserter(manifest.warnings));
  manifest.edition = digest({manifest.digest, text});
  return manifest;
}

}  // namespace hone::manifest
