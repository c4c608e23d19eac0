#pragma once

#include <filesystem>
#include <optional>

#include "core/json.hpp"

namespace hone::rwkv7 {

/// The JSON object in one of a checkpoint's small files. Nothing if there is no such file.
std::optional<Json> read_object(const std::filesystem::path& path);

}  // namespace hone::rwkv7
