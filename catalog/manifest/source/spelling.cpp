#include "catalog/manifest/source/spelling.hpp"

#include "system/files.hpp"

namespace hone::manifest {

void Spelling::add(std::string_view piece) { pieces_.emplace(piece); }

void Spelling::add_digits() {
  for (char digit = '0'; digit <= '9'; ++digit) pieces_.emplace(1, digit);
}

bool Spelling::can_spell(std::string_view name) const {
  std::vector<bool> is_reached(name.size() + 1);
  is_reached[0] = true;
  for (std::size_t start = 0; start < name.size(); ++start) {
    for (std::size_t end = start + 1; is_reached[start] && end <= name.size(); ++end)
      is_reached[end] = is_reached[end] || pieces_.contains(name.substr(start, end - start));
  }
  return is_reached.back();
}

std::vector<std::string> Spelling::files_from(const std::filesystem::path& folder) const {
  constexpr std::size_t kMostFolders = 256;  // Symbolic links can lead round in a circle.
  std::vector<std::filesystem::path> folders = {""};
  if (pieces_.contains(".."))
    folders.insert(folders.end(), {"..", "../..", "../../..", "../../../.."});
  if (pieces_.contains("/")) folders.emplace_back(".");
  std::vector<std::string> files;
  for (std::size_t next = 0; next < std::min(folders.size(), kMostFolders); ++next) {
    for (const std::filesystem::path& entry : entries_starting_with(folder / folders[next], "")) {
      if (!can_spell(entry.filename().string())) continue;
      const std::filesystem::path name = folders[next] / entry.filename();
      if (std::error_code ignored; !is_directory(entry, ignored)) {
        files.push_back(name);
      } else if (pieces_.contains("/")) {
        folders.push_back(name);
      }
    }
  }
  return files;
}

}  // namespace hone::manifest
