#include "catalog/manifest/source/source_files.hpp"

#include <algorithm>
#include <cctype>

#include "catalog/manifest/source/spelling.hpp"
#include "core/fail.hpp"
#include "system/user_files.hpp"

namespace hone::manifest {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 20000;
constexpr i64 kMostSourceBytes = 16 << 20;

bool is_string(const Token& token) {
  return token.text.size() > 2 && token.text.starts_with('"') && token.text.ends_with('"');
}

std::string unquoted(const Token& token) {
  return std::string(token.text.substr(1, token.text.size() - 2));
}

/// What stands in the parentheses that `tokens` start with.
std::span<const Token> in_parentheses(std::span<const Token> tokens) {
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    depth += tokens[at] == "(" ? 1 : tokens[at] == ")" ? -1 : 0;
    if (depth <= 0) return at > 0 ? tokens.subspan(1, at - 1) : tokens.first(0);
  }
  return {};
}

/// All that an operand's expansion can be made of.
class Ingredients {
 public:
  using Definitions = std::multimap<std::string_view, std::span<const Token>>;

  Ingredients(std::span<const Token> operand, const Definitions& definitions,
              const MacroValues& macros) {
    add(operand);
    for (std::size_t before = 1; before != used_.size();) {
      before = used_.size();
      for (const auto& [name, body] : definitions) {
        if (may_name(name) && used_.insert(body.data()).second) add(body);
      }
      for (const auto& [name, values] : macros) {
        if (!may_name(name) || !used_.insert(&values).second) continue;
        if (values.empty()) spelling_.add_digits();
        for (const std::string& value : values) add(tokenize(value).code);
      }
    }
  }

  const std::set<std::string>& strings() const { return strings_; }
  /// Null unless a name can be put together from tokens, by # or between < and >.
  const Spelling* spelling() const {
    return words_.contains("#") || words_.contains("<") ? &spelling_ : nullptr;
  }

 private:
  bool may_name(std::string_view macro) const {
    return words_.contains(macro) || (words_.contains("##") && spelling_.can_spell(macro));
  }

  void add(std::span<const Token> tokens) {
    for (const Token& token : tokens) {
      if (is_string(token)) strings_.insert(unquoted(token));
      words_.emplace(token.text);
      spelling_.add(token.text);
      if (token == "." && &token != tokens.data() && (&token)[-1] == ".") spelling_.add("..");
    }
  }

  std::set<const void*> used_;
  std::set<std::string, std::less<>> words_;
  std::set<std::string> strings_;
  Spelling spelling_;
};

}  // namespace

SourceFiles::SourceFiles(const std::vector<fs::path>& include_folders, MacroValues macros)
    : macros_(std::move(macros)) {
  for (const fs::path& folder : include_folders)
    layout_.include_folders.push_back(fs::canonical(folder));
}

std::size_t SourceFiles::add(const fs::path& path) {
  const std::size_t index = read(fs::canonical(path.parent_path()) / path.filename());
  scan_new_files();
  return index;
}

std::size_t SourceFiles::add_text(const fs::path& folder, const std::string& text) {
  const auto same = std::ranges::find_if(files_, [&](const SourceFile& file) {
    return file.name.starts_with("hone_") && file.text == text;
  });
  if (same != files_.end()) return same - files_.begin();
  const std::size_t index = files_.size();
  const std::string name = fmt::format("hone_code_{}.cu", index);
  SourceFile& file =
      files_.emplace_back(SourceFile{fs::weakly_canonical(folder) / name, name, text});
  file.tokens = tokenize(file.text);
  layout_.routes.emplace(file.path, file.path);
  scan_new_files();
  return index;
}

void SourceFiles::scan_new_files() {
  // A file that is found may define the macros that another's include is worked out from.
  while (scanned_ < files_.size()) {
    while (scanned_ < files_.size()) scan(scanned_++);
    for (const auto& [includer, operand] : computed_) resolve_computed(includer, operand);
  }
}

std::size_t SourceFiles::read(const fs::path& route) {
  const auto [entry, is_new] = by_identity_.try_emplace(fs::canonical(route), files_.size());
  if (is_new) {
    if (files_.size() == kMostFiles)
      reject("{} makes over {} source files", route.string(), kMostFiles);
    std::string name = route.filename();
    std::replace_if(
        name.begin(), name.end(),
        [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    while (name.starts_with("hone_") || !names_.insert(name).second) name.insert(0, "_");
    // For a compiler, a link to a file lies where the link does.
    SourceFile& file =
        files_.emplace_back(SourceFile{fs::canonical(route.parent_path()) / route.filename(),
                                       std::move(name), read_text(route, kMostSourceBytes)});
    file.tokens = tokenize(file.text);
  }
  layout_.routes.emplace(route, files_[entry->second].path);
  return entry->second;
}

void SourceFiles::scan(std::size_t index) {
  for (const Directive& directive : files_[index].tokens.directives) {
    const std::span<const Token> arguments = directive.arguments;
    if (directive.name.starts_with("include"))
      follow(index, arguments, directive.name != "include");
    if (directive.name == "define" && arguments.size() > 1)
      definitions_.emplace(arguments.front().text, arguments.subspan(1));
    for (std::size_t at = 0; at < arguments.size(); ++at) {
      if (arguments[at].text.starts_with("__has_include"))
        follow(index, in_parentheses(arguments.subspan(at + 1)), true);
    }
    // A macro can wrap __has_include, and then any name in a condition may be a file's.
    for (const Token& token : directive.name.ends_with("if") ? arguments : arguments.first(0)) {
      if (is_string(token)) resolve(index, unquoted(token), true, true);
    }
  }
}

void SourceFiles::follow(std::size_t index, std::span<const Token> operand, bool takes_all) {
  if (operand.empty()) return;
  const auto close = std::find(operand.begin(), operand.end(), ">");
  const bool is_quoted = is_string(operand.front());
  if (!is_quoted && (operand.front() != "<" || close == operand.end())) {
    computed_.emplace_back(index, operand);
    return;
  }
  const std::string name = is_quoted
                               ? unquoted(operand.front())
                               : std::string(operand.front().text.data() + 1, close->text.data());
  if (!resolve(index, name, is_quoted, takes_all)) files_[index].outside_headers.insert(name);
}

std::vector<fs::path> SourceFiles::folders_for(std::size_t index, bool is_quoted) const {
  std::vector<fs::path> folders(layout_.include_folders.begin(), layout_.include_folders.end());
  if (is_quoted) folders.insert(folders.begin(), files_[index].path.parent_path());
  return folders;
}

bool SourceFiles::resolve(std::size_t index, const std::string& name, bool is_quoted,
                          bool takes_all) {
  bool is_found = false;
  for (const fs::path& folder :
       name.starts_with('/') ? std::vector<fs::path>{"/"} : folders_for(index, is_quoted)) {
    if (std::error_code ignored; !fs::is_regular_file(folder / name, ignored)) continue;
    files_[index].includes.emplace(name, read(folder / name));
    is_found = true;
    if (!takes_all) break;
  }
  return is_found;
}

void SourceFiles::resolve_computed(std::size_t index, std::span<const Token> operand) {
  const Ingredients ingredients(operand, definitions_, macros_);
  for (const std::string& name : ingredients.strings()) resolve(index, name, true, true);
  if (ingredients.spelling() == nullptr) return;
  for (const fs::path& folder : folders_for(index, true)) {
    for (const std::string& name : ingredients.spelling()->files_from(folder))
      resolve(index, name, true, true);
  }
}

std::vector<const SourceFile*> SourceFiles::closure(std::size_t index) const {
  std::vector<const SourceFile*> found = {&files_[index]};
  std::set<std::size_t> seen = {index};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const auto& include : found[next]->includes) {
      if (seen.insert(include.second).second) found.push_back(&files_[include.second]);
    }
  }
  return found;
}

}  // namespace hone::manifest
