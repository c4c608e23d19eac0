#include "models/rwkv7/fla_config.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "models/rwkv7/json_file.hpp"
#include "templates/rwkv7/model/loading/checkpoint.hpp"

namespace hone::rwkv7 {
namespace {

std::filesystem::path config_of(const std::filesystem::path& checkpoint) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(checkpoint, error);
  return (is_folder ? checkpoint : checkpoint.parent_path()) / "config.json";
}

std::string shown_setting(const Json& value) {
  return value.is_primitive() ? dump(value).substr(0, 80) : fmt::format("an {}", value.type_name());
}

}  // namespace

FlaConfig::FlaConfig(const std::filesystem::path& checkpoint)
    : path_(config_of(checkpoint)),
      settings_(std::make_shared<Json>(read_object(path_).value_or(Json::object()))) {
  require("model_type", "rwkv7", "another architecture");
  require("hidden_act", "sqrelu", "another activation in the channel mix");
  require("norm_eps", 1e-5, "another epsilon in the norms");
  require("norm_bias", true, "norms with no bias");
  require("norm_first", true, "a model with no norm after its embeddings");
  require("head_dim", rwkv7_op::kHead, "heads of another size");
  require("attn", nullptr, "a hybrid with layers of softmax attention");
}

const Json& FlaConfig::at(const char* key) const {
  static const Json kUnset;
  const auto found = settings_->find(key);
  return found == settings_->end() ? kUnset : *found;
}

void FlaConfig::require(const char* key, const Json& wanted, std::string_view otherwise) const {
  const Json& given = at(key);
  if (given.is_null() || given == wanted) return;
  const bool is_mistyped = given.is_string() != wanted.is_string();
  reject("{} sets {} to {}, which {} {}. hone runs only {}", path_.string(), key,
         shown_setting(given), is_mistyped ? "is" : "means",
         is_mistyped ? "of the wrong type" : otherwise, dump(wanted));
}

bool FlaConfig::ties_embeddings() const { return at("tie_word_embeddings") == true; }

void FlaConfig::check_heads(i64 channels) const {
  // flash-linear-attention ignores num_heads unless head_dim is null, and its converter writes 32
  // there whatever the model.
  if (settings_->contains("head_dim") && at("head_dim").is_null())
    require("num_heads", channels / rwkv7_op::kHead, "heads of another size than 64");
  const Json& widths = at("value_dim");
  // This visits a number once, and null never.
  for (const Json& width : widths) {
    if (width != channels)
      reject("{} has {} in value_dim, and hone runs only values as wide as the {} channels",
             path_.string(), shown_setting(width), channels);
  }
}

void FlaConfig::check(const ModelSizes& sizes) const {
  const auto compare = [&](const char* key, i64 found, std::string_view advice = "") {
    if (const Json& given = at(key); !given.is_null() && given != found)
      reject("{} sets {} to {}, but the tensors have {}{}", path_.string(), key,
             shown_setting(given), found, advice);
  };
  compare("num_hidden_layers", sizes.layers, ". For one of several shards, pass their folder");
  compare("hidden_size", sizes.channels);
  compare("intermediate_size", sizes.ffn);
  compare("vocab_size", sizes.vocabulary);
  compare("decay_low_rank_dim", sizes.rank_w);
  compare("a_low_rank_dim", sizes.rank_a);
  compare("gate_low_rank_dim", sizes.rank_g);
  if (sizes.layers > 1) compare("v_low_rank_dim", sizes.rank_v);
  check_heads(sizes.channels);
}

void check_config(const std::filesystem::path& checkpoint, std::span<const NamedTensor> tensors) {
  if (rwkv7_op::naming_of(tensors) != rwkv7_op::Naming::fla) return;
  const FlaConfig config(checkpoint);
  config.check(rwkv7_op::Checkpoint(tensors).sizes());
}

}  // namespace hone::rwkv7
