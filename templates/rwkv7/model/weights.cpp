#include "templates/rwkv7/model/weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::rwkv7_op {
namespace {

// In the order of LayerVector, and of LowRank.
constexpr std::array kVectorNames = {
    "ln1.weight", "ln1.bias",   "att.x_r",  "att.x_k",         "att.x_v",      "att.x_w", "att.x_a",
    "att.x_g",    "ln2.weight", "ln2.bias", "ffn.x_k",         "att.w0",       "att.a0",  "att.v0",
    "att.k_k",    "att.k_a",    "att.r_k",  "att.ln_x.weight", "att.ln_x.bias"};
static_assert(kVectorNames.size() == static_cast<std::size_t>(LayerVector::count));
constexpr std::string_view kBranchNames = "wagv";

/// The first layer's values are the ones that the others mix in. Some checkpoints have these
/// anyway.
bool is_unused(std::string_view name) {
  return name == "blocks.0.att.v0" || name == "blocks.0.att.v1" || name == "blocks.0.att.v2";
}

class TensorIndex {
 public:
  explicit TensorIndex(std::span<const NamedTensor> tensors) {
    for (const NamedTensor& tensor : tensors) {
      if (!by_name_.emplace(tensor.name, &tensor).second)
        reject("the checkpoint has two tensors named {}", quote(tensor.name));
    }
  }

  const NamedTensor& at(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) {
      const auto like = std::find_if(by_name_.begin(), by_name_.end(), [&](const auto& entry) {
        return entry.first.ends_with("." + name);
      });
      reject(
          "the checkpoint has no tensor {}, which an RWKV-7 model needs{}", name,
          like == by_name_.end() ? "" : ". It has " + quote(like->first) + ": remove the prefix");
    }
    return *found->second;
  }

  i64 extent(const std::string& matrix, int axis) const {
    const std::vector<i64>& extents = at(matrix).extents;
    if (extents.size() != 2) reject("{} must be a matrix, but its shape is {}", matrix, extents);
    return extents[axis];
  }

  /// One more than the highest number of a block.
  i64 layers() const {
    int highest = 0;
    for (const auto& [name, tensor] : by_name_) {
      if (int number = 0; std::sscanf(name.c_str(), "blocks.%6d.", &number) == 1)
        highest = std::max(highest, number);
    }
    return highest + 1;
  }

 private:
  std::map<std::string, const NamedTensor*> by_name_;
};

bool has_shape(const NamedTensor& tensor, const Placement& placement) {
  std::vector<i64> extents = tensor.extents;
  if (extents == std::vector{placement.rows, placement.columns}) return true;
  if (placement.rows != 1) return false;
  if (placement.name.ends_with("r_k") &&
      extents == std::vector<i64>{placement.columns / kHead, kHead})
    return true;
  std::erase(extents, 1);
  return extents == std::vector{placement.columns};
}

int padded_rank(i64 rank) { return static_cast<int>(round_up(rank, kSkinnySpan)); }

}  // namespace

WeightLayout::WeightLayout(const rwkv7::ModelSizes& of)
    : sizes(of),
      layer{static_cast<int>(of.channels),
            static_cast<int>(of.ffn),
            {padded_rank(of.rank_w), padded_rank(of.rank_a), padded_rank(of.rank_g),
             padded_rank(of.rank_v)}} {}

std::vector<Placement> WeightLayout::placements() const {
  const i64 c = sizes.channels;
  const std::array ranks = {sizes.rank_w, sizes.rank_a, sizes.rank_g, sizes.rank_v};
  std::vector<Placement> all = {{"blocks.0.ln0.weight", first_norm(), 1, c, c, 1},
                                {"blocks.0.ln0.bias", first_norm() + c, 1, c, c, 1},
                                {"ln_out.weight", last_norm(), 1, c, c, 1},
                                {"ln_out.bias", last_norm() + c, 1, c, c, 1},
                                {"emb.weight", embeddings(), sizes.vocabulary, c, c, 1},
                                {"head.weight", head(), sizes.vocabulary, c, c, 1}};
  for (i64 number = 0; number < sizes.layers; ++number) {
    const auto add = [&](const std::string& name, i64 offset, i64 rows, i64 columns, i64 row_stride,
                         i64 column_stride) {
      all.push_back({fmt::format("blocks.{}.{}", number, name), start_of(number) + offset, rows,
                     columns, row_stride, column_stride});
      if (is_unused(all.back().name)) all.pop_back();
    };
    for (int index = 0; index < std::ssize(kVectorNames); ++index)
      add(kVectorNames[index], layer.row(index), 1, c, c, 1);
    int index = 0;
    for (const char* name : {"receptance", "key", "value"})
      add(fmt::format("att.{}.weight", name), layer.segment(Product::inputs, index++, 0).weights, c,
          c, c, 1);
    // Checkpoints have these the other way round from the way that they are read.
    for (int branch = 0; branch < kLowRanks; ++branch) {
      add(fmt::format("att.{}1", kBranchNames[branch]),
          layer.segment(Product::inputs, 3 + branch, 0).weights, c, ranks[branch], 1, c);
      add(fmt::format("att.{}2", kBranchNames[branch]),
          layer.segment(Product::low_rank, branch, 0).weights, ranks[branch], c, 1,
          layer.ranks[branch]);
    }
    add("att.output.weight", layer.output(), c, c, c, 1);
    add("ffn.key.weight", layer.key(), sizes.ffn, c, c, 1);
    add("ffn.value.weight", layer.value(), c, sizes.ffn, 1, c);
  }
  return all;
}

rwkv7::ModelSizes infer_sizes(std::span<const NamedTensor> tensors) {
  const TensorIndex index(tensors);
  rwkv7::ModelSizes sizes{.layers = index.layers(),
                          .channels = index.extent("emb.weight", 1),
                          .vocabulary = index.extent("emb.weight", 0)};

  sizes.ffn = index.extent("blocks.0.ffn.key.weight", 0);
  sizes.rank_w = index.extent("blocks.0.att.w1", 1);
  sizes.rank_a = index.extent("blocks.0.att.a1", 1);
  sizes.rank_g = index.extent("blocks.0.att.g1", 1);
  sizes.rank_v = sizes.layers > 1 ? index.extent("blocks.1.att.v1", 1) : 1;
  return sizes;
}

std::vector<const NamedTensor*> match_tensors(const std::vector<Placement>& placements,
                                              std::span<const NamedTensor> tensors) {
  const TensorIndex index(tensors);
  std::vector<const NamedTensor*> matched;
  std::vector<bool> is_matched(tensors.size());
  for (const Placement& placement : placements) {
    const NamedTensor& tensor = index.at(placement.name);
    if (!has_shape(tensor, placement)) {
      reject("{} must have the shape {}, but has {}", tensor.name,
             placement.rows == 1 ? std::vector{placement.columns}
                                 : std::vector{placement.rows, placement.columns},
             tensor.extents);
    }
    if (!is_floating(tensor.type))
      reject("{} must be floating, but is {}", tensor.name, to_string(tensor.type));
    matched.push_back(&tensor);
    is_matched[&tensor - tensors.data()] = true;
  }
  // It may be from a variant of the architecture, whose logits would be wrong without a word.
  for (std::size_t at = 0; at < tensors.size(); ++at) {
    if (!is_matched[at] && !is_unused(tensors[at].name))
      reject("the checkpoint has a tensor {}, which is no part of an RWKV-7 model of its size",
             quote(tensors[at].name));
  }
  return matched;
}

}  // namespace hone::rwkv7_op
