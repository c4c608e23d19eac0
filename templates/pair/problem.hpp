// The pair layers' problems as plain numbers, and the order of their operands.
#pragma once

#include "hone/op/op.hpp"
#include "templates/pair/kernels/layout.hpp"

namespace hone::pair_op {

constexpr float kUsualEpsilon = 1e-5F;

/// The operands of triangle_attention.
namespace core {
constexpr Ref kO{0};
constexpr Ref kQ{1};
constexpr Ref kK{2};
constexpr Ref kV{3};
constexpr Ref kBias{4};
constexpr Ref kMask{5};
constexpr int kScale = 6;
}  // namespace core

// Those of a layer: these, then a weight and a bias for each of its linear layers, and then eps.
constexpr Ref kY{0};
constexpr Ref kX{1};
constexpr Ref kMask{2};
constexpr Ref kNormWeight{3};
constexpr Ref kNormBias{4};
constexpr int kFirstLinear = 5;

enum class AttentionLinear { pair_bias, query, key, value, gate, to_out };
enum class TransitionLinear { gate, up, down };

template <class Linear>
constexpr Ref weight_of(Linear linear) {
  return {kFirstLinear + 2 * static_cast<int>(linear)};
}

template <class Linear>
constexpr Ref bias_of(Linear linear) {
  return {weight_of(linear).operand + 1};
}

/// From q, k, v and the bias to o: the whole of triangle_attention, or the middle of a layer.
struct Attention {
  i64 batch;
  int n;
  int heads;
  int queries;
  int keys;
  int width;
  DType half;  ///< Of the products' operands.
  DType out_type;
  DType bias_type;
  DType mask_type;
  bool is_masked;
  int parts;  ///< As in kernels/parts.cuh.
  bool is_in_layer = false;

  static Attention of(const Problem& problem);

  i64 rows() const { return batch * n; }
  i64 elements(int length) const { return rows() * heads * length * width; }
  double logits() const { return static_cast<double>(rows() * heads) * queries * keys; }
};

/// What transition and triangle_attention_update have in common.
struct Layer {
  i64 pairs;
  int dim;
  int hidden;      ///< As the caller's weights have it.
  int head_width;  ///< The transition counts as having heads of kLaneChannels.
  int width;       ///< With its padding.
  Activation activation;
  DType type;
  DType half;
  DType weight_type;
  DType norm_type;
  DType mask_type;
  bool is_biased;
  bool is_residual;
  int parts;

  static Layer of_transition(const Problem& problem);

  int padded_hidden() const { return hidden / head_width * width; }
  /// Of one of q, k and v for a pair.
  int heads_bytes() const { return 2 * parts * padded_hidden(); }
  int epsilon_operand() const;
};

struct Update {
  Layer layer;
  Attention attention;
  bool is_ending;
  bool transposes_bias;
  i64 workspace_limit;

  static Update of(const Problem& problem);
};

}  // namespace hone::pair_op
