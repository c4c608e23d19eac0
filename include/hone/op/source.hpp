#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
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
    /// Where a user's file lies. Such a file comes with its digest and its includes.
    std::string path = {};
  };

  /// How a user's files lie on disk. The compiler gets a copy of that, and so resolves includes in
  /// its own way, but can read nothing that is not in the tree. No path is a part of any key.
  struct Layout {
    std::vector<std::string> include_folders;
    /// Each path by which an include reaches a file, as it is spelt, with that file's own path.
    std::map<std::string, std::string> routes;
  };

  explicit SourceTree(std::vector<File> files, std::optional<Layout> layout = {});

  const std::optional<Layout>& layout() const { return layout_; }
  bool contains(std::string_view name) const { return files_.contains(name); }

  /// A file and all that it includes from this tree, sorted by name. Files in a folder named
  /// `host` stand in for GPU instructions, so they count only for the host device.
  std::vector<const File*> closure(std::string_view name, bool for_host) const;
  /// Of that closure. It is remembered, since each choice of a config asks for several.
  std::string digest_of(const std::string& name, bool for_host) const;

 private:
  std::map<std::string, File, std::less<>> files_;
  std::optional<Layout> layout_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, bool>, std::string> digests_;
};

/// One specialisation of one kernel.
struct Kernel {
  std::shared_ptr<const SourceTree> sources;
  std::string file;
  std::string entry;      ///< A __global__ function, with any namespaces and template arguments.
  Config constants = {};  ///< They reach the source as macros.
  /// The __constant__ or __device__ variables that each launch fills.
  std::vector<std::string> variables = {};
  /// __constant__ variables that have no value. The kernel is refused if it reads one.
  std::vector<std::string> unfilled = {};
  /// For the compiler, such as "--use_fast_math". The host device takes only -D and -U.
  std::vector<std::string> options = {};
  /// Its source has host code in it, which NVRTC cannot parse.
  bool needs_nvcc = false;
  /// What its source starts by including. No constant changes these, so they can be precompiled.
  std::vector<std::string> leading_headers = {};

  /// The entry's own name, for people.
  std::string symbol() const;
  /// The translation unit: the constants, then the file.
  std::string stub() const;
  /// Changes when the file or anything that it includes does.
  std::string source_digest(bool for_host) const;
  /// Of all that a compiler is given.
  std::string digest(bool for_host) const;
  /// What it includes from outside its tree: the standard library's and the toolkit's headers.
  std::vector<std::string> outside_headers(bool for_host) const;
};

}  // namespace hone
#pragma GCC visibility pop
