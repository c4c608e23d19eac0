// Sizes and offsets that the plan of TriMul's fused backward pass and its kernels must agree on.
#pragma once

#include "trimul/kernels/stream_layout.hpp"

namespace hone::trimul_op {

constexpr int kMostFusedWidth = 256;
constexpr int kFoldThreads = 256;
constexpr int kNormGradientThreads = 1024;

/// The first channel of each array in the workspace, which is one bf16 matrix of [channel, pair].
/// Later arrays take the place of those that are done with. Both layer norms' outputs have
/// kNormOffset added, so the mean of each row of a weight's sums gives the gradient of its bias.
struct GradientPlanes {
  int dim;
  int hidden;

  // From the back. `projection` is the gradient of the output projection, before its gate.
  constexpr int normed_t() const { return 0; }
  constexpr int projection() const { return dim <= hidden ? hidden : gate() + dim; }
  constexpr int t() const { return 2 * hidden; }
  constexpr int gate() const { return 3 * hidden; }
  constexpr int normed_x() const { return dim <= hidden ? 4 * hidden : projection() + dim; }
  /// From the contractions: the gradient of a, or of b. The front puts that of its projection in
  /// the same place, and that of its gate 2 `hidden` further on.
  constexpr int side(int index) const { return index * hidden; }

  constexpr int channels() const { return normed_x() + dim; }
};

/// The rows of the folded weights, and of their biases. Those of a and b come first, in chunks of
/// 32 projections followed by their 32 gates.
struct FoldedRows {
  int dim;
  int hidden;

  constexpr int gate() const { return 4 * hidden; }
  constexpr int projection() const { return gate() + dim; }
  constexpr int count() const { return projection() + dim; }
  /// Of each row, in elements. The output projection's have `hidden` columns, and the rest `dim`.
  constexpr int pitch() const { return dim > hidden ? dim : hidden; }
};

}  // namespace hone::trimul_op
