#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace hone {

/// A library opened at run time. It is never closed: CUDA's libraries do not survive that.
class SharedLibrary {
 public:
  /// `name` is a path, or a file name for the loader to look for.
  static std::optional<SharedLibrary> open(const std::string& name);
  /// Only if the process has it already.
  static std::optional<SharedLibrary> already_open(const std::string& name);

  /// Null if there is no such symbol.
  template <class Function>
  Function find(const char* symbol) const {
    return reinterpret_cast<Function>(address(symbol));
  }

  /// Throws if there is no such symbol.
  template <class Function>
  void load(Function& function, const char* symbol) const {
    function = reinterpret_cast<Function>(required_address(symbol));
  }

  std::filesystem::path path() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address(const char* symbol) const;
  void* required_address(const char* symbol) const;

  void* handle_;
};

}  // namespace hone
