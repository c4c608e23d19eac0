#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "hone/named_tensor.hpp"

namespace hone {

/// A safetensors file, mapped into memory.
class SafetensorsFile {
 public:
  /// Throws, naming the fault, unless every tensor lies whole inside the file.
  explicit SafetensorsFile(const std::filesystem::path& path);

  const std::vector<NamedTensor>& tensors() const { return tensors_; }

 private:
  std::shared_ptr<void> mapping_;
  std::vector<NamedTensor> tensors_;
};

}  // namespace hone
