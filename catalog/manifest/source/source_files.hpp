#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "catalog/manifest/source/tokens.hpp"
#include "hone/op/source.hpp"

namespace hone::manifest {

/// The values that each parameter can have, as text. A constant, which may be any integer, has
/// none.
using MacroValues = std::map<std::string, std::vector<std::string>, std::less<>>;

struct SourceFile {
  std::filesystem::path path;
  std::string name;  ///< Unique among the files, and with no folder.
  std::string text;
  Tokens tokens;
  /// Each file that it may include, with the name that it gives it.
  std::set<std::pair<std::string, std::size_t>> includes;
  /// What it includes that is not the user's, such as "cuda_fp16.h".
  std::set<std::string> outside_headers;
};

/// Reads a source with every file that a compiler might read for it, in any config. It does not
/// decide which of them the compiler does read: the compiler is shown them all, and nothing else.
class SourceFiles {
 public:
  SourceFiles(const std::vector<std::filesystem::path>& include_folders, MacroValues macros);

  /// Returns its index.
  std::size_t add(const std::filesystem::path& path);
  /// The same for text that has no file. It includes others as one in `folder` would.
  std::size_t add_text(const std::filesystem::path& folder, const std::string& text);

  const std::deque<SourceFile>& all() const { return files_; }
  /// One of them, with all that it may include.
  std::vector<const SourceFile*> closure(std::size_t index) const;
  const SourceTree::Layout& layout() const { return layout_; }

 private:
  std::size_t read(const std::filesystem::path& route);
  void scan_new_files();
  void scan(std::size_t index);
  void follow(std::size_t index, std::span<const Token> operand, bool takes_all);
  bool resolve(std::size_t index, const std::string& name, bool is_quoted, bool takes_all);
  void resolve_computed(std::size_t index, std::span<const Token> operand);
  std::vector<std::filesystem::path> folders_for(std::size_t index, bool is_quoted) const;

  MacroValues macros_;
  SourceTree::Layout layout_;
  std::deque<SourceFile> files_;
  std::map<std::filesystem::path, std::size_t> by_identity_;
  std::set<std::string> names_;
  std::size_t scanned_ = 0;
  std::multimap<std::string_view, std::span<const Token>> definitions_;
  /// The operands of includes that macros work out, each with its file.
  std::vector<std::pair<std::size_t, std::span<const Token>>> computed_;
};

}  // namespace hone::manifest
