#include "system/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "core/fail.hpp"

namespace hone {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(handle));
}

std::optional<SharedLibrary> SharedLibrary::already_open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(handle));
}

std::filesystem::path SharedLibrary::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

void* SharedLibrary::address(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::required_address(const char* symbol) const {
  void* found = address(symbol);
  if (found == nullptr) {
    fail(ErrorKind::unavailable, "{} has no {}. hone needs CUDA 12.4 or later", path().string(),
         symbol);
  }
  return found;
}

}  // namespace hone
