#include "models/rwkv7/json_file.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "system/files.hpp"

namespace hone::rwkv7 {

std::optional<Json> read_object(const std::filesystem::path& path) {
  constexpr std::uintmax_t kMostBytes = 4 << 20;
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory) return std::nullopt;
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  if (bytes > kMostBytes)
    reject("{} has {} bytes, and the limit is {}", path.string(), bytes, kMostBytes);
  Json json = parse_json(read_file(path), path.string());
  if (!json.is_object()) reject("{} must hold a JSON object", path.string());
  return json;
}

}  // namespace hone::rwkv7
