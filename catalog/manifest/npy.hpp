#pragma once

#include <filesystem>
#include <string>

#include "catalog/manifest/formats.hpp"
#include "hone/op/integers.hpp"

namespace hone::manifest {

/// The `count` elements of a .npy file in C order, converted to `type`.
std::string read_npy(const std::filesystem::path& path, DType type, i64 count,
                     const Format* format);

}  // namespace hone::manifest
