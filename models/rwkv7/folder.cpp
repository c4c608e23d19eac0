// Which files of a Hugging Face folder hold the weights.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/rwkv7_model.hpp"
#include "models/rwkv7/json_file.hpp"
#include "system/files.hpp"

namespace hone::rwkv7 {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexEnding = ".index.json";

/// A symbolic link may still lead elsewhere, as every file in Hugging Face's cache does.
bool is_file_name(const Json& shard) {
  if (!shard.is_string()) return false;
  const auto& name = shard.get_ref<const std::string&>();
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

std::vector<fs::path> shards_in(const fs::path& path) {
  const std::optional<Json> index = read_object(path);
  if (!index) reject("cannot read {}: there is no such file", path.string());
  const auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object() || map->empty())
    reject("{} has no weight_map, or an empty one", path.string());
  std::set<fs::path> shards;
  for (const auto& [tensor, shard] : map->items()) {
    if (!is_file_name(shard))
      reject("{} must name a file in its own folder for {}, but has {}", path.string(),
             quote(tensor),
             shard.is_string() ? quote(shard.get<std::string>()) : shard.type_name());
    shards.insert(path.parent_path() / shard.get<std::string>());
  }
  for (const fs::path& shard : shards) {
    if (!is_there(shard))
      reject("cannot read {}: this shard is missing. {} lists {} of them", shard.string(),
             path.filename().string(), shards.size());
  }
  return {shards.begin(), shards.end()};
}

/// BlinkDL's and Ai00's folders hold many models, so the caller must choose.
std::string advice_on(const fs::path& folder) {
  constexpr std::array kExtensions = {".pth", ".st", ".safetensors"};
  for (const fs::path& file : entries_starting_with(folder, "")) {
    if (std::count(kExtensions.begin(), kExtensions.end(), file.extension()) > 0)
      return fmt::format(". Pass a file that holds a whole model, if {} is one",
                         quote(file.filename().string()));
  }
  return "";
}

}  // namespace

std::vector<fs::path> checkpoint_files(const fs::path& checkpoint) {
  if (std::error_code error; !fs::is_directory(checkpoint, error))
    return checkpoint.string().ends_with(kIndexEnding) ? shards_in(checkpoint)
                                                       : std::vector{checkpoint};
  // In the order in which Transformers looks.
  for (const char* name : {"model.safetensors", "pytorch_model.bin"}) {
    fs::path path = checkpoint / name;
    if (is_there(path)) return {path};
    if (is_there(path += kIndexEnding)) return shards_in(path);
  }
  reject(
      "the folder {} has neither model.safetensors nor pytorch_model.bin, nor an index of shards{}",
      checkpoint.string(), advice_on(checkpoint));
}

}  // namespace hone::rwkv7
