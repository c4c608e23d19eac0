#include "system/files.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

namespace fs = std::filesystem;

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::string>(value);
}

std::vector<fs::path> environment_paths(const char* name) {
  const std::string value = environment(name).value_or("");
  std::vector<fs::path> paths;
  for (const std::string_view entry : split(value, ':')) {
    if (!entry.empty()) paths.emplace_back(entry);
  }
  return paths;
}

fs::path own_binary() {
  static const char kMarker = 0;
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(&kMarker, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool is_library = map != nullptr && map->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(is_library ? map->l_name : "/proc/self/exe", ignored);
}

std::optional<fs::path> find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const fs::path& folder : is_path ? std::vector<fs::path>{""} : environment_paths("PATH")) {
    const fs::path program = folder / name;
    std::error_code ignored;
    if (fs::is_regular_file(program, ignored) && access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<fs::path> entries_starting_with(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(prefix)) entries.push_back(entry.path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) reject("cannot read {}: {}", path.string(), last_system_error());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment("TMPDIR").value_or("/tmp");
  std::string pattern = fs::absolute(parent) / "hone-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail(ErrorKind::unavailable, "cannot make a folder in {}: {}. Set TMPDIR to a writable one",
         parent, last_system_error());
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace hone
