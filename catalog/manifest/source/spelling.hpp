#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace hone::manifest {

/// The names that macros could make from some pieces, by pasting and stringifying them.
class Spelling {
 public:
  void add(std::string_view piece);
  void add_digits();

  bool can_spell(std::string_view name) const;
  /// The files whose paths from `folder` it can spell.
  std::vector<std::string> files_from(const std::filesystem::path& folder) const;

 private:
  std::set<std::string, std::less<>> pieces_;
};

}  // namespace hone::manifest
