#pragma once

#include <set>

#include "catalog/manifest/entry.hpp"
#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// Gathers a manifest's source files with all that they include. The tree that it makes holds no
/// absolute path, so a folder can be moved without a compile.
class UserSources {
 public:
  UserSources(std::filesystem::path folder, std::vector<std::filesystem::path> include_folders);

  /// Adds a file that includes `source` and holds the kernel to the arguments. Returns its name.
  std::string add_call(const Entry& source, const KernelCall& call, const std::string& label);

  /// Those of `names` that a source that has been added, or a file that it includes, may use.
  std::vector<std::string> mentioned(const Entry& source,
                                     const std::vector<std::string>& names) const;

  /// Of what look like kernels, for a suggestion.
  std::vector<std::string> kernel_names() const;

  const std::vector<SourceTree::File>& files() const { return files_; }

 private:
  std::string add(const std::filesystem::path& path);
  std::string with_includes_added(std::string_view line, const std::filesystem::path& includer);

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> include_folders_;
  std::map<std::filesystem::path, std::string> names_;
  std::vector<SourceTree::File> files_;
};

/// Replaces each whole word that is a key of `values`.
std::string substitute(std::string_view text, const Config& values);

}  // namespace hone::manifest
