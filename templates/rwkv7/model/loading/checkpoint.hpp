#pragma once

#include <map>

#include "templates/rwkv7/model/loading/naming.hpp"
#include "templates/rwkv7/model/weights.hpp"

namespace hone::rwkv7_op {

/// A checkpoint's tensor, and where its rows and columns go.
struct PlacedTensor {
  NamedTensor tensor;
  Placement placement;
};

/// An RWKV-7 model's tensors, in BlinkDL's, Ai00's or flash-linear-attention's form. Every call
/// throws, naming the tensor or the form, at what hone cannot run.
class Checkpoint {
 public:
  explicit Checkpoint(std::span<const NamedTensor> tensors);

  rwkv7::ModelSizes sizes() const;
  /// One for each of the layout's placements. No tensor may be left over.
  std::vector<PlacedTensor> placed(const WeightLayout& layout) const;
  /// Whether the low-rank matrices are the other way round from BlinkDL's.
  bool has_transposed_branches(const rwkv7::ModelSizes& sizes) const;
  /// Empty unless one was merged into the checkpoint. These tensors are not checked.
  std::span<const NamedTensor> tuned_state() const { return tuned_state_; }

  /// What this checkpoint calls the tensor that BlinkDL calls `name`.
  std::string own_name(const std::string& name) const { return name_in(naming_, name); }

 private:
  void add(const NamedTensor& tensor);
  void add_stacked_mixes(const NamedTensor& tensor);
  const NamedTensor& at(const std::string& name) const;
  const std::vector<i64>& matrix_shape(const std::string& name) const;
  i64 width_of(const std::string& name, i64 channels) const;
  i64 layers() const;

  Naming naming_;
  std::map<std::string, NamedTensor> tensors_;
  std::vector<NamedTensor> tuned_state_;
};

}  // namespace hone::rwkv7_op
