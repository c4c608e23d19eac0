#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hone/op/dtype.hpp"
#include "hone/op/integers.hpp"

namespace hone::manifest {

/// The `count` elements of a .npy file in C order, converted to `type`.
std::string read_npy(const std::filesystem::path& path, DType type, i64 count);

/// The bytes of one value. Nothing if an integer type cannot hold it.
std::optional<std::uint64_t> bits_as(DType type, long double value);

}  // namespace hone::manifest
