#include "templates/rwkv7/model/weights.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hone::rwkv7_op {
namespace {

// In the order of LayerVector, and of LowRank.
constexpr std::array kVectorNames = {
    "ln1.weight", "ln1.bias",   "att.x_r",  "att.x_k",         "att.x_v",      "att.x_w", "att.x_a",
    "att.x_g",    "ln2.weight", "ln2.bias", "ffn.x_k",         "att.w0",       "att.a0",  "att.v0",
    "att.k_k",    "att.k_a",    "att.r_k",  "att.ln_x.weight", "att.ln_x.bias"};
static_assert(kVectorNames.size() == static_cast<std::size_t>(LayerVector::count));
constexpr std::string_view kBranchNames = "wagv";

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
      if (std::count(kUnusedTensors.begin(), kUnusedTensors.end(), all.back().name) > 0)
        all.pop_back();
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

}  // namespace hone::rwkv7_op
