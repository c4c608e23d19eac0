#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "hone/op/source.hpp"
#include "system/files.hpp"

namespace hone {

/// A kernel's sources in a temporary folder, for a compiler to find by its own rules. A user's
/// files lie as they did when they were read.
class SourceFolder {
 public:
  using Adapt = std::function<std::string(std::string_view)>;

  /// Each file's text goes through `adapt`, if that is given.
  SourceFolder(const Kernel& kernel, bool for_host, const Adapt& adapt = {});

  /// Adds the files of another kernel of the same tree, and leaves those that are there untouched.
  void add(const Kernel& kernel, bool for_host, const Adapt& adapt = {});

  const std::filesystem::path& path() const { return folder_.path(); }
  /// To be searched in this order. The first has the kernel's file.
  const std::vector<std::filesystem::path>& include_folders() const { return include_folders_; }

 private:
  /// Where the copy of an absolute path is.
  std::filesystem::path copy_of(const std::filesystem::path& original) const;
  void forward(const std::filesystem::path& from, const std::string& original) const;
  void add_routes(const SourceTree::Layout& layout) const;

  TemporaryFolder folder_;
  std::set<std::string> names_;
  std::vector<std::filesystem::path> include_folders_;
};

}  // namespace hone
