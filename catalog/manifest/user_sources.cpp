#include "catalog/manifest/user_sources.hpp"

#include <algorithm>
#include <cctype>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "embedded/manifest_files.hpp"
#include "system/user_files.hpp"

namespace hone::manifest {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 2000;
constexpr i64 kMostSourceBytes = 16 << 20;

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

/// Only what is safe inside a string literal, a file name and an #include.
std::string plain(std::string text, std::string_view also) {
  std::replace_if(
      text.begin(), text.end(),
      [&](char c) { return !is_word_character(c) && also.find(c) == std::string_view::npos; }, '_');
  return text;
}

std::string demands_on(const KernelCall& call, const std::string& label) {
  const std::string name = Kernel{.entry = call.entry}.symbol();
  std::string text =
      fmt::format("using hone_kernel = hone_signature::hone_Kernel<decltype(&{})>;\n", call.entry);
  const auto demand = [&](const std::string& condition, const std::string& complaint) {
    text += fmt::format("static_assert(hone_kernel::{}, \"hone: {}: {} (end)\");\n", condition,
                        plain(label, " .:[]-"), complaint);
  };
  const std::size_t count = call.arguments.size();
  demand(fmt::format("hone_count >= {}", count),
         fmt::format("{} arguments are listed, but {} has fewer parameters. List just the "
                     "kernel's, in its order",
                     count, name));
  demand(fmt::format("hone_count <= {}", count),
         fmt::format("{} arguments are listed, but {} has more parameters. List all the kernel's, "
                     "in its order",
                     count, name));
  for (std::size_t at = 0; at < count; ++at) {
    const Variable& argument = call.arguments[at];
    const bool is_scalar = argument.role == Role::scalar;
    demand(fmt::format("{}({}, hone_signature::hone_{}, {})",
                       is_scalar ? "hone_takes" : "hone_points_to", at,
                       is_floating(argument.type) ? "floating" : "integer", size_of(argument.type)),
           fmt::format("argument {} ({}) is {} of {}, but parameter {} of {} is not. Change its "
                       "type or its role, or the order",
                       at + 1, plain(argument.name, " *+-/%"), is_scalar ? "a scalar" : "an array",
                       to_string(argument.type), at + 1, name));
  }
  return text;
}

}  // namespace

std::string substitute(std::string_view text, const Config& values) {
  std::string result;
  while (!text.empty()) {
    const auto word = static_cast<std::size_t>(
        std::find_if_not(text.begin(), text.end(), is_word_character) - text.begin());
    const std::string_view piece = text.substr(0, std::max<std::size_t>(word, 1));
    const auto value = values.find(piece);
    result += value == values.end() ? std::string(piece) : to_string(value->second);
    text.remove_prefix(piece.size());
  }
  return result;
}

UserSources::UserSources(fs::path folder, std::vector<fs::path> include_folders)
    : folder_(std::move(folder)),
      include_folders_(std::move(include_folders)),
      files_(embedded::manifest_files()) {}

std::string UserSources::add_call(const Entry& source, const KernelCall& call,
                                  const std::string& label) {
  const fs::path path = folder_ / source.text();
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) {
    std::vector<std::string> sources;
    for (const fs::directory_entry& file : fs::directory_iterator(path.parent_path(), ignored)) {
      if (file.path().extension() == ".cu" && sources.size() < 20)
        sources.push_back(file.path().filename());
    }
    source.refuse(fmt::format("there is no file {}. {}", path.lexically_normal().string(),
                              sources.empty() ? "Paths are relative to the manifest"
                                              : suggest(path.filename().string(), sources)));
  }
  const std::string text = fmt::format("#include \"{}\"\n#include \"hone_signature.h\"\n{}",
                                       add(path), demands_on(call, label));
  files_.push_back({fmt::format("hone_call_{}.cu", files_.size()), text});
  return files_.back().name;
}

std::string UserSources::add(const fs::path& path) {
  const auto [entry, is_new] = names_.try_emplace(fs::canonical(path));
  if (!is_new) return entry->second;
  if (names_.size() > kMostFiles)
    reject("{} makes over {} source files", path.string(), kMostFiles);
  // All lie in one folder, so that no name can lead out of the tree.
  std::string name = plain(path.filename(), ".-");
  const auto is_taken = [&](const auto& other) { return other.second == name; };
  while (std::any_of(names_.begin(), names_.end(), is_taken)) name.insert(0, "_");
  entry->second = name;

  const std::string original = read_text(path, kMostSourceBytes);
  std::string text;
  for (const std::string_view line : split(original, '\n'))
    text += with_includes_added(line, path) + '\n';
  files_.push_back({name, std::move(text)});
  return name;
}

/// What it cannot find is left for the compiler, which has the toolkit's headers.
std::string UserSources::with_includes_added(std::string_view line, const fs::path& includer) {
  const std::optional<std::string_view> wanted = included_name(line);
  if (!wanted) return std::string(line);
  const auto start = static_cast<std::size_t>(wanted->data() - line.data());
  std::vector<fs::path> folders = include_folders_;
  if (line[start - 1] == '"') folders.insert(folders.begin(), includer.parent_path());
  for (const fs::path& folder : folders) {
    if (std::error_code ignored; !fs::is_regular_file(folder / *wanted, ignored)) continue;
    return fmt::format("#include \"{}\"{}", add(folder / *wanted),
                       line.substr(std::min(start + wanted->size() + 1, line.size())));
  }
  return std::string(line);
}

std::vector<std::string> UserSources::mentioned(const Entry& source,
                                                const std::vector<std::string>& names) const {
  const SourceTree tree(files_);
  const std::vector<const SourceTree::File*> included =
      tree.closure(names_.at(fs::canonical(folder_ / source.text())), true);
  std::vector<std::string> found;
  for (const std::string& name : names) {
    // Pasting can make any name.
    const auto may_use = [&](const SourceTree::File* each) {
      return each->text.find("##") != std::string::npos ||
             substitute(each->text, {{name, ""}}) != each->text;
    };
    if (std::any_of(included.begin(), included.end(), may_use)) found.push_back(name);
  }
  return found;
}

std::vector<std::string> UserSources::kernel_names() const {
  std::vector<std::string> names;
  for (const SourceTree::File& file : files_) {
    const std::string& text = file.text;
    for (std::size_t at = 0; (at = text.find("__global__", at)) != std::string::npos &&
                             (at = text.find('(', at)) != std::string::npos;) {
      const std::string_view before = trim(std::string_view(text).substr(0, at));
      names.emplace_back(std::find_if_not(before.rbegin(), before.rend(), is_word_character).base(),
                         before.end());
    }
  }
  return names;
}

}  // namespace hone::manifest
