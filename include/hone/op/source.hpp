#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hone/config.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// Kernel source files, by the name that an #include gives them.
class SourceTree {
 public:
  struct File {
    std::string name;
    std::string text;
    std::string digest = {};
    std::vector<std::string> includes = {};
  };

  explicit SourceTree(std::vector<File> files);

  /// A file and all that it includes from this tree, sorted by name. Files in a folder named
  /// `host` stand in for GPU instructions, so they count only for the host device.
  std::vector<const File*> closure(std::string_view name, bool for_host) const;

 private:
  std::map<std::string, File, std::less<>> files_;
};

/// One specialisation of one kernel.
struct Kernel {
  std::shared_ptr<const SourceTree> sources;
  std::string file;
  std::string entry;      ///< A __global__ function, with any namespaces and template arguments.
  Config constants = {};  ///< They reach the source as macros.

  /// The entry's own name, for people.
  std::string symbol() const;
  /// The translation unit: the constants, then the file.
  std::string stub() const;
  /// Changes when the file or anything that it includes does.
  std::string source_digest(bool for_host) const;
};

}  // namespace hone
#pragma GCC visibility pop
