#pragma once

#include "catalog/safetensors.hpp"

namespace hone::rwkv7 {

/// A checkpoint on disk: a safetensors file, or a Hugging Face folder with one or with shards.
class CheckpointFiles {
 public:
  /// Throws if a file is damaged, or if its config.json is of another model than hone would run.
  explicit CheckpointFiles(const std::filesystem::path& path);

  const std::vector<NamedTensor>& tensors() const { return tensors_; }

 private:
  std::vector<SafetensorsFile> files_;
  std::vector<NamedTensor> tensors_;
};

}  // namespace hone::rwkv7
