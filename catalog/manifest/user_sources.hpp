#pragma once

#include "catalog/manifest/entry.hpp"
#include "catalog/manifest/manifest.hpp"
#include "catalog/manifest/source/source_files.hpp"

namespace hone::manifest {

/// Turns a manifest's source files into a tree. No path is in its digests, so a folder can be moved
/// without a compile.
class UserSources {
 public:
  /// The manifest has its parameters and its constants by now.
  UserSources(const Manifest& manifest, const std::vector<std::filesystem::path>& include_folders,
              const std::vector<std::string>& step_constants);

  /// Each returns the source's place, for complete().
  std::size_t add_file(const Entry& source);
  std::size_t add_code(const Entry& code) { return files_.add_text(manifest_.folder, code.text()); }

  /// Fills in what the source says of a call: its file, which also holds the kernel to the
  /// arguments, its macros and its variables. `label` starts the messages about a mismatch.
  void complete(KernelCall& call, std::size_t source, const Entry& kernel, const std::string& label,
                bool is_reference);

  /// The arguments that a kernel takes as bool, by name.
  const std::set<std::string>& bools() const { return bools_; }

  std::shared_ptr<const SourceTree> tree() const;
  /// Of the user's files, and of those of the kernel library that they include.
  std::string digest() const;

 private:
  void refuse_shared_variables(const KernelCall& call, const Entry& kernel,
                               std::span<const SourceFile* const> files, bool is_reference);
  SourceTree::File as_tree_file(const SourceFile& file) const;
  std::vector<SourceTree::File> library() const;

  const Manifest& manifest_;
  MacroValues macros_;
  SourceFiles files_;
  std::vector<SourceTree::File> calls_;
  std::set<std::string> bools_;
  /// The first kernel that names each __device__ variable, among the steps or among the
  /// reference's.
  std::map<std::pair<bool, std::string>, std::string> first_users_;
};

/// Replaces each name that is a key of `values`.
std::string substitute(std::string_view text, const Config& values);

}  // namespace hone::manifest
