// Finds CUDA's libraries and headers, whether they come from a toolkit, conda or NVIDIA's wheels.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "system/shared_library.hpp"

namespace hone {

/// The newest CUDA that the driver supports, as 13000 for 13.0. It does not initialise the driver.
std::optional<int> driver_version();

/// Opens a library such as "nvrtc". One that the process has loaded already comes first, then the
/// places in docs/install.md. A version that is too new for the driver is passed over, as is one
/// that `serves` refuses.
std::optional<SharedLibrary> open_cuda_library(
    std::string_view name, const std::function<bool(const SharedLibrary&)>& serves =
                               [](const SharedLibrary&) { return true; });

/// The "13.0" of the NVRTC that open_cuda_library() would load, if its files' names tell.
std::optional<std::string> nvrtc_release_on_disk();

/// The folder that holds cuda_fp16.h, then those of the same CUDA with CCCL and cuRAND. Empty if
/// there is none. Those that came with the compiler at `nvrtc`, or with one that is loaded, come
/// first.
std::vector<std::filesystem::path> cuda_include_folders(std::filesystem::path nvrtc = {});

/// A NAME=VALUE setting with which a child process finds the libraries that this one does.
std::string cuda_search_setting();

/// For messages: how to get a library that was not found.
std::string cuda_library_remedy(std::string_view wheel);

}  // namespace hone
