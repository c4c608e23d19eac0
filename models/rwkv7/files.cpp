#include "models/rwkv7/files.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "system/files.hpp"
#include "templates/rwkv7/model/loading/naming.hpp"

namespace hone::rwkv7 {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMostJsonBytes = 4 << 20;

/// Nothing if there is no such file.
std::optional<Json> read_object(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory) return std::nullopt;
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  if (bytes > kMostJsonBytes)
    reject("{} has {} bytes, and the limit is {}", path.string(), bytes, kMostJsonBytes);
  Json json = parse_json(read_file(path), path.string());
  if (!json.is_object()) reject("{} must hold a JSON object", path.string());
  return json;
}

std::set<fs::path> safetensors_in(const fs::path& folder) {
  const fs::path whole = folder / "model.safetensors";
  if (std::error_code error; fs::exists(whole, error)) return {whole};
  const fs::path path = folder / "model.safetensors.index.json";
  const std::optional<Json> index = read_object(path);
  if (!index)
    reject("the folder {} has neither model.safetensors nor model.safetensors.index.json",
           folder.string());
  const auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object()) reject("{} has no weight_map", path.string());
  std::set<fs::path> shards;
  for (const auto& [tensor, shard] : map->items()) {
    if (!shard.is_string() || fs::path(shard.get<std::string>()).has_parent_path())
      reject("{} must name a file in its own folder for {}", path.string(), quote(tensor));
    shards.insert(folder / shard.get<std::string>());
  }
  return shards;
}

/// These settings of flash-linear-attention's change the maths, and no tensor shows them.
void check_fla_config(const fs::path& path) {
  const std::optional<Json> config = read_object(path);
  if (!config) return;
  const auto require = [&](const char* key, const Json& wanted) {
    const auto given = config->find(key);
    if (given != config->end() && *given != wanted)
      reject("{} sets {} to {}, and hone runs only {}", path.string(), key,
             given->is_primitive() ? dump(*given).substr(0, 80) : given->type_name(), dump(wanted));
  };
  require("model_type", "rwkv7");
  require("hidden_act", "sqrelu");
  require("norm_eps", 1e-5);
}

}  // namespace

CheckpointFiles::CheckpointFiles(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  for (const fs::path& file : is_folder ? safetensors_in(path) : std::set{path}) {
    const std::vector<NamedTensor>& more = files_.emplace_back(file).tensors();
    tensors_.insert(tensors_.end(), more.begin(), more.end());
  }
  if (rwkv7_op::naming_of(tensors_) == rwkv7_op::Naming::fla)
    check_fla_config((is_folder ? path : path.parent_path()) / "config.json");
}

}  // namespace hone::rwkv7
