#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

/// Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);
/// The entries of a variable such as PATH.
std::vector<std::filesystem::path> environment_paths(const char* name);

/// The program or shared library that this code is in.
std::filesystem::path own_binary();
/// Looks on PATH, unless the name has a slash.
std::optional<std::filesystem::path> find_program(const std::string& name);
/// Unlike std::filesystem::exists, it does not throw where a folder may not be searched.
bool is_there(const std::filesystem::path& path);
/// Sorted; empty if the folder cannot be read.
std::vector<std::filesystem::path> entries_starting_with(const std::filesystem::path& folder,
                                                         std::string_view prefix);

std::string read_file(const std::filesystem::path& path);
/// Replaces the file only when all is written, and keeps its permissions and any symbolic link to
/// it. A pipe or a device is just written to. Creates the folders on the way.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// A private folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(other.number_) { other.number_ = -1; }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  int get() const { return number_; }

 private:
  int number_;
};

/// The text of errno.
std::string last_system_error();

}  // namespace hone
