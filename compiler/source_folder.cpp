#include "compiler/source_folder.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

namespace fs = std::filesystem;

SourceFolder::SourceFolder(const Kernel& kernel, bool for_host, const Adapt& adapt)
    : include_folders_{path() / "source"} {
  add(kernel, for_host, adapt);
  if (const std::optional<SourceTree::Layout>& layout = kernel.sources->layout()) {
    for (const std::string& folder : layout->include_folders)
      include_folders_.push_back(copy_of(folder));
    include_folders_.push_back(copy_of("/"));  // For what was included by an absolute path.
  }
}

void SourceFolder::add(const Kernel& kernel, bool for_host, const Adapt& adapt) {
  for (const SourceTree::File* file : kernel.sources->closure(kernel.file, for_host)) {
    if (!names_.insert(file->name).second) continue;
    const fs::path name = fs::path(file->name).lexically_normal();
    if (name.is_absolute() || *name.begin() == "..")
      reject("the source name {} leads out of its tree", quote(file->name));
    const fs::path by_name = include_folders_.front() / name;
    // Messages name the file as its author does, and two files never look alike to #pragma once.
    write_file(
        file->path.empty() ? by_name : copy_of(file->path),
        fmt::format("#line 1 \"{}\"\n{}\n", name.string(), adapt ? adapt(file->text) : file->text));
    if (!file->path.empty() && file->name == kernel.file) forward(by_name, file->path);
  }
  if (const std::optional<SourceTree::Layout>& layout = kernel.sources->layout())
    add_routes(*layout);
}

fs::path SourceFolder::copy_of(const fs::path& original) const {
  return path() / "root" / original.lexically_normal().relative_path();
}

void SourceFolder::forward(const fs::path& from, const std::string& original) const {
  write_file(from, fmt::format("#include \"{}\"\n",
                               copy_of(original).lexically_relative(from.parent_path()).string()));
}

// The copy has no symbolic links, so a route through one ends at a file that leads on.
void SourceFolder::add_routes(const SourceTree::Layout& layout) const {
  for (const auto& [route, target] : layout.routes) {
    if (!fs::exists(copy_of(target))) continue;
    fs::path passed;
    for (const fs::path& part : fs::path(route).parent_path()) {
      std::error_code ignored;
      if (part == "..") fs::create_directories(copy_of(passed), ignored);
      passed /= part;
    }
    if (!fs::exists(copy_of(route))) forward(copy_of(route), target);
  }
}

}  // namespace hone
