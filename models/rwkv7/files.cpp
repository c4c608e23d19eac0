#include "models/rwkv7/files.hpp"

#include <algorithm>

#include "models/rwkv7/fla_config.hpp"
#include "templates/rwkv7/model/loading/checkpoint.hpp"

namespace hone::rwkv7 {
namespace {

/// safetensors holds a tensor only once, so Transformers leaves a tied head out.
void add_tied_head(std::vector<NamedTensor>& tensors) {
  const auto find = [&](const std::string& name) {
    return std::find_if(tensors.begin(), tensors.end(),
                        [&](const NamedTensor& tensor) { return tensor.name == name; });
  };
  const std::string name = name_in(rwkv7_op::Naming::fla, "head.weight");
  const auto embeddings = find(name_in(rwkv7_op::Naming::fla, "emb.weight"));
  if (embeddings == tensors.end() || find(name) != tensors.end()) return;
  NamedTensor head = *embeddings;
  head.name = name;
  tensors.push_back(std::move(head));
}

}  // namespace

CheckpointFiles::CheckpointFiles(const std::filesystem::path& path) {
  for (const std::filesystem::path& file : checkpoint_files(path)) {
    const std::vector<NamedTensor>& more = files_.emplace_back(file).tensors();
    tensors_.insert(tensors_.end(), more.begin(), more.end());
  }
  if (rwkv7_op::naming_of(tensors_) != rwkv7_op::Naming::fla) return;
  const FlaConfig config(path);
  if (config.ties_embeddings()) add_tied_head(tensors_);
  config.check(rwkv7_op::Checkpoint(tensors_).sizes());
}

}  // namespace hone::rwkv7
