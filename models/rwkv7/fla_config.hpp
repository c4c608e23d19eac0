#pragma once

#include <memory>

#include "core/json.hpp"
#include "hone/rwkv7_model.hpp"

namespace hone::rwkv7 {

/// The config.json of a checkpoint that has flash-linear-attention's names. The file, and any of
/// its settings, may be absent.
class FlaConfig {
 public:
  /// `checkpoint` is the folder or a file in it. Throws if the config asks for other maths than
  /// hone's.
  explicit FlaConfig(const std::filesystem::path& checkpoint);

  /// The head is the embeddings, and so is not saved.
  bool ties_embeddings() const;
  /// Throws if the config is of a model of other sizes.
  void check(const ModelSizes& sizes) const;

 private:
  /// Null if it is not set.
  const Json& at(const char* key) const;
  void require(const char* key, const Json& wanted, std::string_view otherwise) const;
  void check_heads(i64 channels) const;

  std::filesystem::path path_;
  std::shared_ptr<const Json> settings_;
};

}  // namespace hone::rwkv7
