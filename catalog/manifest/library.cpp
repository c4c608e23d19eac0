#include "catalog/manifest/library.hpp"

#include "hone/op/steps.hpp"

namespace hone::manifest {
namespace {

constexpr std::string_view kOwnFolder = "common/";
constexpr std::string_view kPublicFolder = "hone/";

/// So that the library hides no folder named common among a user's own includes.
std::string with_public_includes(std::string text) {
  const std::string own = "#include \"" + std::string(kOwnFolder);
  for (std::size_t at = text.find(own); at != std::string::npos; at = text.find(own, at))
    text.replace(at + own.size() - kOwnFolder.size(), kOwnFolder.size(), kPublicFolder);
  return text;
}

}  // namespace

std::vector<SourceTree::File> library_files(const std::set<std::string>& headers) {
  std::map<std::string, const SourceTree::File*> needed;
  for (const std::string& header : headers) {
    if (!header.starts_with(kPublicFolder)) continue;
    const std::string name = std::string(kOwnFolder) + header.substr(kPublicFolder.size());
    if (!template_sources()->contains(name)) continue;
    for (const SourceTree::File* file : template_sources()->closure(name, true))
      needed[std::string(kPublicFolder) + file->name.substr(kOwnFolder.size())] = file;
  }
  std::vector<SourceTree::File> files;
  files.reserve(needed.size());
  for (const auto& [name, file] : needed) files.push_back({name, with_public_includes(file->text)});
  return files;
}

}  // namespace hone::manifest
