#include "templates/rwkv7/model/loading/naming.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::rwkv7_op {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

/// Parts of BlinkDL's names and what replaces them, in this order.
constexpr Renaming kFlaParts[] = {{"emb.", "model.embeddings."},
                                  {"head.", "lm_head."},
                                  {"ln_out.", "model.norm."},
                                  {"blocks.", "model.layers."},
                                  {".ln0.", ".pre_norm."},
                                  {".ln1.", ".attn_norm."},
                                  {".ln2.", ".ffn_norm."},
                                  {"att.ln_x", "att.g_norm"},
                                  {"att.receptance", "att.r_proj"},
                                  {"att.key", "att.k_proj"},
                                  {"att.value", "att.v_proj"},
                                  {"att.output", "att.o_proj"},
                                  {".att.", ".attn."}};
/// For the digit that ends w0, w1, w2 and their kin.
constexpr std::array kFlaBranchParts = {"_lora.lora.2.bias", "_lora.lora.0.weight",
                                        "_lora.lora.2.weight"};

const NamedTensor* find_with(std::span<const NamedTensor> tensors,
                             std::initializer_list<std::string_view> parts) {
  for (const NamedTensor& tensor : tensors) {
    for (const std::string_view part : parts) {
      if (tensor.name.find(part) != std::string::npos) return &tensor;
    }
  }
  return nullptr;
}

}  // namespace

Naming naming_of(std::span<const NamedTensor> tensors) {
  const bool is_fla = std::any_of(tensors.begin(), tensors.end(), [](const NamedTensor& tensor) {
    return tensor.name.starts_with("model.layers.") || tensor.name == "model.embeddings.weight";
  });
  return is_fla ? Naming::fla : Naming::blinkdl;
}

std::string name_in(Naming naming, const std::string& name) {
  if (naming == Naming::blinkdl) return name;
  std::string renamed = name;
  for (const auto& [part, replacement] : kFlaParts) {
    if (const std::size_t at = renamed.find(part); at != std::string::npos)
      renamed.replace(at, part.size(), replacement);
  }
  if (const char digit = name.back(); digit >= '0' && digit <= '2')
    renamed.replace(renamed.size() - 1, 1, kFlaBranchParts[digit - '0']);
  return renamed;
}

bool is_tuned_state(const NamedTensor& tensor) {
  return tensor.name.starts_with("blocks.") && tensor.name.ends_with(".att.time_state");
}

void refuse_other_forms(std::span<const NamedTensor> tensors) {
  const auto refuse_version = [&](const char* version,
                                  std::initializer_list<std::string_view> signs) {
    if (const NamedTensor* sign = find_with(tensors, signs))
      reject("the checkpoint is of {}, as its tensor {} shows. hone runs only RWKV-7", version,
             quote(sign->name));
  };
  refuse_version("a draft from before RWKV-7's release", {".time_aaa"});
  refuse_version("RWKV-6", {".time_maa", ".time_mix_w1", ".time_decay_w1", ".attn.x_proj."});
  refuse_version(find_with(tensors, {".ln_x.", ".time_faaaa"}) != nullptr ? "RWKV-5" : "RWKV-4",
                 {".time_mix_", ".time_decay", ".time_first", ".time_faaaa"});
  const auto refuse_variant = [&](const char* variant, std::string_view sign) {
    if (const NamedTensor* tensor = find_with(tensors, {sign}))
      reject(
          "the checkpoint has a tensor {}, which is no part of RWKV-7. It is of {}, which hone "
          "cannot run",
          quote(tensor->name), variant);
  };
  refuse_variant("the DeepEmbed variant", ".ffn.s_emb");
  refuse_variant("a hybrid with layers of softmax attention", ".attn.q_proj.");
  const NamedTensor* adapter = find_with(tensors, {".lora_A", ".lora_B"});
  // Ai00's name for an adapter is a part of flash-linear-attention's for a low-rank branch.
  if (adapter == nullptr && find_with(tensors, {"_lora.lora."}) == nullptr)
    adapter = find_with(tensors, {".lora.0", ".lora.1"});
  if (adapter != nullptr)
    reject("the checkpoint has a LoRA adapter, {}. Merge it into the weights first",
           quote(adapter->name));
}

}  // namespace hone::rwkv7_op
