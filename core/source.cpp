#include "hone/op/source.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/compiler_options.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

// Conditions are ignored, so this may find more than the preprocessor will, but never less.
std::vector<std::string> scan_includes(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view line : split(text, '\n')) {
    if (const auto name = included_name(line)) names.emplace_back(*name);
  }
  return names;
}

bool is_host_only(std::string_view name) {
  return name.starts_with("host/") || name.find("/host/") != std::string_view::npos;
}

/// A kernel's name is pasted into source, where it must not start a comment or end what holds it.
bool stays_one_expression(std::string_view entry) {
  int depth = 0;
  for (const char c : entry) {
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    const bool is_allowed = std::isalnum(static_cast<unsigned char>(c)) != 0 ||
                            std::string_view("_:<>,.+-*/%() ").find(c) != std::string_view::npos;
    if (depth < 0 || !is_allowed) return false;
  }
  return depth == 0 && entry.find("//") == std::string_view::npos &&
         entry.find("/*") == std::string_view::npos;
}

}  // namespace

SourceTree::SourceTree(std::vector<File> files, std::optional<Layout> layout)
    : layout_(std::move(layout)) {
  for (File& file : files) {
    if (file.path.empty()) {
      file.digest = digest(file.text);
      file.includes = scan_includes(file.text);
    }
    std::string name = file.name;
    files_.insert_or_assign(std::move(name), std::move(file));
  }
}

std::vector<const SourceTree::File*> SourceTree::closure(std::string_view name,
                                                         bool for_host) const {
  const auto root = files_.find(name);
  if (root == files_.end()) reject("there is no kernel source named {}", quote(name));
  std::vector<const File*> found = {&root->second};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const File& includer = *found[next];
    for (const std::string& include : includer.includes) {
      const auto sibling = std::filesystem::path(includer.name).parent_path() / include;
      auto file = files_.find(sibling.lexically_normal().string());
      if (file == files_.end()) file = files_.find(include);
      if (file == files_.end() || (!for_host && is_host_only(file->first))) continue;
      if (std::find(found.begin(), found.end(), &file->second) == found.end()) {
        found.push_back(&file->second);
      }
    }
  }
  std::sort(found.begin(), found.end(), [](auto* a, auto* b) { return a->name < b->name; });
  return found;
}

std::string SourceTree::digest_of(const std::string& name, bool for_host) const {
  const std::lock_guard lock(mutex_);
  std::string& known = digests_[{name, for_host}];
  if (!known.empty()) return known;
  std::vector<std::string_view> parts;
  for (const File* included : closure(name, for_host))
    parts.insert(parts.end(), {included->name, included->digest});
  return known = digest(parts);
}

std::string Kernel::symbol() const {
  const std::string_view plain = trim(std::string_view(entry).substr(0, entry.find('<')));
  return std::string(plain.substr(plain.rfind(':') + 1));
}

std::string Kernel::stub() const {
  if (!is_identifier(symbol()) || !stays_one_expression(entry)) {
    reject("{} is not a name for a kernel. Template arguments may have + - * / % and parentheses",
           quote(entry));
  }
  if (file.find_first_of("\"\r\n") != std::string::npos) {
    reject("{} cannot be included: its name has a quote or a line break", quote(file));
  }
  std::string source;
  for (const auto& [name, value] : constants) {
    const std::string token = to_string(value);
    if (!is_identifier(name)) reject("{} is not a name for a constant", quote(name));
    if (!is_plain_token(token)) reject("{} must be a number or a name, not {}", name, quote(token));
    // A user's files undefine a constant where it would clash, and restore it from its second name.
    source +=
        sources && sources->layout()
            ? fmt::format("#define hone_value_{0} {1}\n#define {0} hone_value_{0}\n", name, token)
            : fmt::format("#define {} {}\n", name, token);
  }
  return source + fmt::format("#include \"{}\"\n", file);
}

std::string Kernel::source_digest(bool for_host) const {
  return sources->digest_of(file, for_host);
}

std::string Kernel::digest(bool for_host) const {
  return hone::digest(
      {source_digest(for_host), stub(), entry,
       fmt::format("{};{};{};{}", fmt::join(variables, ","), fmt::join(unfilled, ","),
                   fmt::join(compiler_options(*this, for_host), " "), needs_nvcc)});
}

std::vector<std::string> Kernel::outside_headers(bool for_host) const {
  std::vector<std::string> names;
  for (const SourceTree::File* included : sources->closure(file, for_host)) {
    std::copy_if(included->includes.begin(), included->includes.end(), std::back_inserter(names),
                 [&](const std::string& name) { return !sources->contains(name); });
  }
  return names;
}

}  // namespace hone
