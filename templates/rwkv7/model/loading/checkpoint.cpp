#include "templates/rwkv7/model/loading/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::rwkv7_op {
namespace {

std::vector<i64> squeezed(std::vector<i64> extents) {
  std::erase(extents, 1);
  return extents;
}

/// Only r_k's shape tells the size of the heads. As a plain vector it tells nothing.
void check_head_size(const NamedTensor& r_k) {
  const bool has_heads = r_k.extents.size() == 2 || squeezed(r_k.extents).size() > 1;
  if (has_heads && r_k.extents.back() != kHead)
    reject(
        "the model has heads of {} channels, as {}'s shape {} shows, and hone runs only heads of "
        "{}. A reshape would give wrong logits",
        r_k.extents.back(), r_k.name, r_k.extents, kHead);
}

void check_shape(const NamedTensor& tensor, const Placement& placement, bool is_matrix) {
  const std::vector<i64> wanted =
      is_matrix ? std::vector{placement.rows, placement.columns} : std::vector{placement.columns};
  if (placement.name.ends_with("r_k")) {
    check_head_size(tensor);
    const std::vector<i64> by_head = {placement.columns / kHead, kHead};
    if (squeezed(tensor.extents) == squeezed(by_head) || squeezed(tensor.extents) == wanted) return;
    reject("{} must have the shape {}, but has {}", tensor.name, by_head, tensor.extents);
  }
  if ((is_matrix ? tensor.extents : squeezed(tensor.extents)) == wanted) return;
  const bool is_transposed = tensor.extents == std::vector(wanted.rbegin(), wanted.rend());
  reject("{} must have the shape {}, but has {}{}", tensor.name, wanted, tensor.extents,
         is_transposed ? ". It is transposed, and square matrices may be too: load the checkpoint "
                         "as it was published"
                       : "");
}

bool is_branch_matrix(const std::string& name) {
  return name.ends_with('1') || name.ends_with('2');
}

}  // namespace

Checkpoint::Checkpoint(std::span<const NamedTensor> tensors) : naming_(naming_of(tensors)) {
  if (tensors.empty()) reject("the checkpoint has no tensors");
  refuse_other_forms(tensors);
  for (const NamedTensor& tensor : tensors) {
    if (naming_ == Naming::fla && tensor.name.ends_with(".attn.x_x")) {
      add_stacked_mixes(tensor);
    } else if (naming_ == Naming::blinkdl && is_tuned_state(tensor)) {
      tuned_state_.push_back(tensor);
    } else {
      add(tensor);
    }
  }
  if (tensors_.empty())
    reject(
        "the checkpoint is only a tuned state. Load the model that it was tuned for, and pass this "
        "to its with_tuned_state()");
}

void Checkpoint::add(const NamedTensor& tensor) {
  if (!tensors_.emplace(tensor.name, tensor).second)
    reject("the checkpoint has two tensors named {}", quote(tensor.name));
}

/// Earlier releases of flash-linear-attention keep the six mixes as one matrix.
void Checkpoint::add_stacked_mixes(const NamedTensor& tensor) {
  constexpr std::string_view kOrder = "rwkvag";
  if (tensor.extents.size() != 2 || tensor.extents[0] != std::ssize(kOrder))
    reject("{} must have a row for each of the six mixes, but its shape is {}", quote(tensor.name),
           tensor.extents);
  NamedTensor row = tensor;
  row.extents = {tensor.extents[1]};
  for (const char letter : kOrder) {
    row.name.back() = letter;
    add(row);
    row.data = static_cast<const char*>(row.data) + row.extents[0] * size_of(row.type);
  }
}

const NamedTensor& Checkpoint::at(const std::string& name) const {
  const std::string own = own_name(name);
  if (const auto found = tensors_.find(own); found != tensors_.end()) return found->second;
  const std::string missing =
      fmt::format("the checkpoint has no tensor {}, which an RWKV-7 model needs", own);
  for (const auto& [other, tensor] : tensors_) {
    if (other.ends_with("." + name) || other.ends_with("." + name_in(Naming::fla, name)))
      reject("{}. It has {}: remove the prefix", missing, quote(other));
  }
  if (naming_ == Naming::fla)
    reject(
        "{} with flash-linear-attention's names. If it is one of several shards, pass their folder",
        missing);
  if (tensors_.lower_bound("blocks.") == tensors_.lower_bound("blocks/"))
    reject("{}. Its names, such as {}, are neither BlinkDL's nor flash-linear-attention's", missing,
           quote(tensors_.begin()->first));
  reject("{}", missing);
}

const std::vector<i64>& Checkpoint::matrix_shape(const std::string& name) const {
  const NamedTensor& tensor = at(name);
  if (tensor.extents.size() != 2)
    reject("{} must be a matrix, but its shape is {}", tensor.name, tensor.extents);
  return tensor.extents;
}

/// The extent of a matrix that is not its channels, whichever way round it is.
i64 Checkpoint::width_of(const std::string& name, i64 channels) const {
  const std::vector<i64>& shape = matrix_shape(name);
  if (shape[0] != channels && shape[1] != channels)
    reject("{} has the shape {}, which does not fit the {} channels of {}", own_name(name), shape,
           channels, own_name("emb.weight"));
  return shape[0] == channels ? shape[1] : shape[0];
}

/// One more than the highest number of a block.
i64 Checkpoint::layers() const {
  const std::string prefix = own_name("blocks.");
  int highest = 0;
  for (const auto& [name, tensor] : tensors_) {
    if (int number = 0;
        name.starts_with(prefix) && std::sscanf(&name[prefix.size()], "%6d.", &number) == 1)
      highest = std::max(highest, number);
  }
  return highest + 1;
}

rwkv7::ModelSizes Checkpoint::sizes() const {
  const std::vector<i64>& embeddings = matrix_shape("emb.weight");
  rwkv7::ModelSizes sizes{
      .layers = layers(), .channels = embeddings[1], .vocabulary = embeddings[0]};
  check_head_size(at("blocks.0.att.r_k"));
  if (sizes.channels % kHead != 0)
    reject("channels must be a multiple of {}, but {} has the shape {}", kHead,
           own_name("emb.weight"), embeddings);
  sizes.ffn = width_of("blocks.0.ffn.key.weight", sizes.channels);
  sizes.rank_w = width_of("blocks.0.att.w1", sizes.channels);
  sizes.rank_a = width_of("blocks.0.att.a1", sizes.channels);
  sizes.rank_g = width_of("blocks.0.att.g1", sizes.channels);
  sizes.rank_v = sizes.layers > 1 ? width_of("blocks.1.att.v1", sizes.channels) : 1;
  return sizes;
}

/// Ai00's have BlinkDL's names, so only a matrix that is not square can tell them apart.
bool Checkpoint::has_transposed_branches(const rwkv7::ModelSizes& sizes) const {
  if (naming_ == Naming::fla) return true;
  std::vector<std::string> names = {"blocks.0.att.w1", "blocks.0.att.a1", "blocks.0.att.g1"};
  if (sizes.layers > 1) names.emplace_back("blocks.1.att.v1");
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return matrix_shape(name)[0] != sizes.channels;
  });
}

std::vector<PlacedTensor> Checkpoint::placed(const WeightLayout& layout) const {
  const bool is_transposed = has_transposed_branches(layout.sizes);
  std::vector<PlacedTensor> all;
  std::set<std::string> known;
  for (Placement placement : layout.placements()) {
    const NamedTensor& tensor = at(placement.name);
    const bool is_branch = is_branch_matrix(placement.name);
    if (is_branch && is_transposed) {
      std::swap(placement.rows, placement.columns);
      std::swap(placement.row_stride, placement.column_stride);
    }
    check_shape(tensor, placement,
                placement.rows != 1 || (is_branch && tensor.extents.size() == 2));
    if (!is_floating(tensor.type))
      reject("{} must be floating, but is {}. hone does not run quantised weights", tensor.name,
             to_string(tensor.type));
    known.insert(tensor.name);
    all.push_back({tensor, std::move(placement)});
  }
  for (const char* name : kUnusedTensors) known.insert(own_name(name));
  // It may be from a variant of the architecture, whose logits would be wrong without a word.
  for (const auto& [name, tensor] : tensors_) {
    if (!known.contains(name))
      reject(
          "the checkpoint has a tensor {}, which is no part of an RWKV-7 model of its size. If "
          "it is of a variant of the architecture, hone cannot run it",
          quote(name));
  }
  return all;
}

}  // namespace hone::rwkv7_op
