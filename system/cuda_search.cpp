#include "system/cuda_search.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

#include "embedded/cuda_places.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

namespace fs = std::filesystem;

// If it is set, nothing else is searched.
constexpr const char* kPathVariable = "HONE_CUDA_PATH";

// The folders of the libraries that a tuner has loaded, for its worker to try first.
constexpr const char* kParentVariable = "HONE_PARENT_CUDA_PATH";

std::vector<int> usable_majors() {
  if (driver_version().value_or(13000) >= 13000) return {13, 12};
  return {12};
}

std::string library_file(std::string_view name, int major) {
  // cuSOLVER counts one behind CUDA.
  return fmt::format("lib{}.so.{}", name, name == "cusolver" ? major - 1 : major);
}

std::optional<SharedLibrary> loaded_library(std::string_view name) {
  for (const int major : usable_majors()) {
    if (auto library = SharedLibrary::already_open(library_file(name, major))) return library;
  }
  return std::nullopt;
}

void add_wheels(std::vector<fs::path>& roots, const fs::path& site_packages) {
  for (const char* wheel : embedded::kCudaWheels) roots.push_back(site_packages / "nvidia" / wheel);
}

/// cmake/cuda.cmake lists the places that the build shares.
std::vector<fs::path> search_roots() {
  std::vector<fs::path> roots = environment_paths(kParentVariable);
  if (environment(kPathVariable)) {
    for (const fs::path& root : environment_paths(kPathVariable)) {
      roots.push_back(root);
      add_wheels(roots, root);
    }
    return roots;
  }
  // We are in build/bin, build/lib, or site-packages/hone/{bin,lib}.
  const fs::path prefix = own_binary().parent_path().parent_path();
  add_wheels(roots, prefix.parent_path());
  add_wheels(roots, prefix / "cuda");
  for (const char* variable : embedded::kCudaVariables) {
    const std::optional<std::string> root = environment(variable);
    if (!root) continue;
    roots.emplace_back(*root);
    for (const fs::path& python : entries_starting_with(fs::path(*root) / "lib", "python3")) {
      add_wheels(roots, python / "site-packages");
    }
  }
  for (const fs::path& folder : environment_paths("LD_LIBRARY_PATH")) roots.push_back(folder);
  roots.insert(roots.end(), embedded::kCudaFolders.begin(), embedded::kCudaFolders.end());
  return roots;
}

/// The folders of a root that may hold libraries ("lib") or headers ("include").
std::vector<fs::path> folders_of(const fs::path& root, const std::string& kind) {
  std::vector<fs::path> folders = {root / (kind + "64"), root / kind, root};
  for (const fs::path& target : entries_starting_with(root / "targets", "")) {
    folders.push_back(target / kind);
  }
  return folders;
}

std::optional<SharedLibrary> open_in(const fs::path& folder, std::string_view name, int major) {
  auto library = SharedLibrary::open(fs::absolute(folder / library_file(name, major)));
  // NVRTC opens its built-ins by name, and in some wheels cannot find them beside itself.
  if (library) {
    const std::string builtins = library_file(std::string(name) + "-builtins", major);
    for (const fs::path& file : entries_starting_with(folder, builtins)) SharedLibrary::open(file);
  }
  return library;
}

/// The folder and major version of each usable copy of a library, in the order of the search.
std::vector<std::pair<fs::path, int>> copies_of(std::string_view name) {
  const std::vector<int> majors = usable_majors();
  std::vector<std::pair<fs::path, int>> copies;
  for (const fs::path& root : search_roots()) {
    for (const fs::path& folder : folders_of(root, "lib")) {
      for (const int major : majors) {
        if (is_there(folder / library_file(name, major))) copies.emplace_back(folder, major);
      }
    }
  }
  return copies;
}

/// Of the CUDA whose headers these are, or 0.
int major_of(const fs::path& headers) {
  constexpr std::string_view kDefinition = "#define CUDA_VERSION ";
  const std::string text = is_there(headers / "cuda.h") ? read_file(headers / "cuda.h") : "";
  const std::size_t at = text.find(kDefinition);
  return at == std::string::npos ? 0 : std::atoi(&text[at + kDefinition.size()]) / 1000;
}

// CUDA 13 keeps CCCL in a folder of its own, and each of CUDA 12's wheels has its own headers.
std::vector<fs::path> with_companions(const fs::path& headers) {
  std::vector<fs::path> folders = {headers, headers / "cccl"};
  if (const fs::path wheel = headers.parent_path(); wheel.filename() == "cuda_runtime") {
    for (const char* package : {"cuda_cccl", "curand", "cuda_nvcc"})
      folders.push_back(wheel.parent_path() / package / "include");
  }
  std::erase_if(folders, std::not_fn(is_there));
  return folders;
}

}  // namespace

std::optional<int> driver_version() {
  const std::optional<SharedLibrary> driver = SharedLibrary::open("libcuda.so.1");
  const auto get = driver ? driver->find<int (*)(int*)>("cuDriverGetVersion") : nullptr;
  int version = 0;
  if (get == nullptr || get(&version) != 0 || version == 0) return std::nullopt;
  return version;
}

std::optional<SharedLibrary> open_cuda_library(
    std::string_view name, const std::function<bool(const SharedLibrary&)>& serves) {
  if (auto library = loaded_library(name); library && serves(*library)) return library;
  for (const auto& [folder, major] : copies_of(name)) {
    if (auto library = open_in(folder, name, major); library && serves(*library)) return library;
  }
  if (environment(kPathVariable)) return std::nullopt;
  for (const int major : usable_majors()) {
    if (auto library = SharedLibrary::open(library_file(name, major)); library && serves(*library))
      return library;
  }
  return std::nullopt;
}

std::optional<std::string> nvrtc_release_on_disk() {
  if (loaded_library("nvrtc")) return std::nullopt;
  const auto copies = copies_of("nvrtc");
  if (copies.empty()) return std::nullopt;
  const auto& [folder, major] = copies.front();
  const std::string prefix = library_file("nvrtc-builtins", major) + ".";
  std::set<std::string> releases;
  for (const fs::path& file : entries_starting_with(folder, prefix)) {
    const std::string rest = file.filename().string().substr(prefix.size());
    releases.insert(fmt::format("{}.{}", major, rest.substr(0, rest.find('.'))));
  }
  return releases.size() == 1 ? std::optional(*releases.begin()) : std::nullopt;
}

std::vector<fs::path> cuda_include_folders(fs::path nvrtc) {
  std::vector<fs::path> roots = search_roots();
  if (const auto loaded = nvrtc.empty() ? loaded_library("nvrtc") : std::nullopt)
    nvrtc = loaded->path();
  if (!nvrtc.empty()) {
    const fs::path root = nvrtc.parent_path().parent_path();
    roots.insert(roots.begin(), {root, root.parent_path() / "cuda_runtime"});
  }
  if (!environment(kPathVariable)) roots.emplace_back("/usr");
  std::vector<fs::path> found;
  const auto has = [&](const char* header) {
    return std::ranges::any_of(found,
                               [&](const fs::path& folder) { return is_there(folder / header); });
  };
  // The wheels that PyTorch brings lack CCCL, which a toolkit of the same major version then
  // supplies.
  for (const fs::path& root : roots) {
    for (const fs::path& folder : folders_of(root, "include")) {
      if (has("cub") && has("curand_kernel.h")) return found;
      if (!is_there(folder / "cuda_fp16.h") ||
          (!found.empty() && major_of(folder) != major_of(found.front())))
        continue;
      std::ranges::copy(with_companions(folder), std::back_inserter(found));
    }
  }
  return found;
}

std::string cuda_search_setting() {
  std::vector<std::string> folders;
  for (const char* name : {"nvrtc", "cublasLt"}) {
    if (const auto library = loaded_library(name)) folders.push_back(library->path().parent_path());
  }
  return fmt::format("{}={}", kParentVariable, fmt::join(folders, ":"));
}

std::string cuda_library_remedy(std::string_view wheel) {
  return fmt::format(
      "Install the CUDA toolkit (12.4 or later) or `pip install nvidia-{}{}`, and if it is in an "
      "unusual place set {} to it",
      wheel, usable_majors().front() == 12 ? "-cu12" : "", kPathVariable);
}

}  // namespace hone
