#pragma once

#include <array>
#include <string>
#include <vector>

#include "hone/rwkv7_model.hpp"
#include "templates/rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7_op {

/// Where one of a checkpoint's tensors lies among the model's weights. All counts are of elements.
struct Placement {
  std::string name;  ///< As BlinkDL's checkpoints have it, like the shape.
  i64 offset;
  i64 rows;  ///< 1 for a vector.
  i64 columns;
  i64 row_stride;
  i64 column_stride;
};

/// The weights are one array: the first and last norms, the embeddings, the head, and the layers.
/// What no tensor fills is zero.
struct WeightLayout {
  explicit WeightLayout(const rwkv7::ModelSizes& of);

  i64 first_norm() const { return 0; }
  i64 last_norm() const { return 2 * sizes.channels; }
  i64 embeddings() const { return 4 * sizes.channels; }
  i64 head() const { return embeddings() + sizes.vocabulary * sizes.channels; }
  i64 start_of(i64 number) const {
    return head() + sizes.vocabulary * sizes.channels + number * layer.size();
  }
  i64 size() const { return start_of(sizes.layers); }

  std::vector<Placement> placements() const;

  rwkv7::ModelSizes sizes;
  LayerLayout layer;
};

/// The first layer's values are the ones that the others mix in, so it has no branch for that. Some
/// checkpoints have one anyway.
inline constexpr std::array kUnusedTensors = {"blocks.0.att.v0", "blocks.0.att.v1",
                                              "blocks.0.att.v2"};

}  // namespace hone::rwkv7_op
