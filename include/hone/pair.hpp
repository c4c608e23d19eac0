// Triangle attention and the transition, which with TriMul make up a pair block. All arrays are
// contiguous and on the device. Inputs and results are aligned to 16 bytes, and do not overlap.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "hone/dispatcher.hpp"
#include "hone/error.hpp"
#include "hone/op/dtype.hpp"

namespace hone {

/// Attention runs along the rows of x for the starting node, and along its columns for the ending.
enum class Node { starting, ending };

struct TriangleAttentionShape {
  std::int64_t batch = 1;
  std::int64_t n = 0;
  std::int64_t heads = 4;
  std::int64_t queries = n;
  std::int64_t keys = n;
  std::int64_t width = 32;   ///< 16, 32 or 64.
  DType type = DType::bf16;  ///< Of q, k, v and o: f32, bf16 or f16.
  DType bias_type = type;
  DType mask_type = DType::u8;
  /// Of the products' operands: bf16 or f16. By default `type`, or for f32 two bf16 parts.
  std::optional<DType> precision = {};
  std::optional<float> scale = {};  ///< Positive. By default 1 / sqrt(width).
};

struct TriangleAttentionUpdateShape {
  std::int64_t batch = 1;
  std::int64_t n = 0;
  std::int64_t dim = 0;     ///< D: a multiple of 8, up to 384.
  std::int64_t heads = 4;   ///< Up to 16.
  std::int64_t width = 32;  ///< Up to 64.
  Node node = Node::starting;
  bool transposes_bias = false;  ///< Query j and key k get the bias of the pair [k,j].
  DType type = DType::bf16;      ///< Of x and y: f32, bf16 or f16.
  DType mask_type = DType::u8;
  std::optional<DType> precision = {};
  bool adds_residual = false;        ///< y is x plus the update.
  std::int64_t workspace_limit = 0;  ///< In bytes, or 0 for none.
};

struct TransitionShape {
  std::int64_t rows = 0;
  std::int64_t dim = 0;           ///< D: a multiple of 8, up to 384.
  std::int64_t hidden = 4 * dim;  ///< A multiple of 8, up to 8192.
  DType type = DType::bf16;       ///< Of x and y: f32, bf16 or f16.
  DType mask_type = DType::u8;
  std::optional<DType> precision = {};
  bool adds_residual = false;
};

/// A linear layer's [outputs, inputs] and [outputs], or a norm's two [D]. Vectors may be null.
struct WeightAndBias {
  const void* weight = nullptr;
  const void* bias = nullptr;
};

struct TriangleAttentionWeights {
  WeightAndBias norm;
  WeightAndBias pair_bias;  ///< [heads, D]
  WeightAndBias query;      ///< [heads * width, D], as are the next three
  WeightAndBias key;
  WeightAndBias value;
  WeightAndBias gate;
  WeightAndBias to_out;      ///< [D, heads * width]
  DType type = DType::bf16;  ///< Of the linear layers.
  DType norm_type = type;
  float epsilon = 1e-5F;
};

struct TransitionWeights {
  WeightAndBias norm;
  WeightAndBias gate;        ///< [hidden, D] for SwiGLU, or null for ReLU
  WeightAndBias up;          ///< [hidden, D]
  WeightAndBias down;        ///< [D, hidden]
  DType type = DType::bf16;  ///< Of the linear layers.
  DType norm_type = type;
  float epsilon = 1e-5F;
};

namespace detail {

inline const char* yes_if(bool condition) { return condition ? "yes" : "no"; }

inline std::string_view precision_name(std::optional<DType> precision) {
  return precision ? to_string(*precision) : "auto";
}

template <class... Layers>
const char* is_biased(const Layers&... layers) {
  return yes_if(((layers.bias != nullptr) || ...));
}

}  // namespace detail

/// `o` and `q` are [batch, n, heads, queries, width], `k` and `v` [batch, n, heads, keys, width],
/// and `bias` [batch, heads, queries, keys]. `mask` is [batch, n, keys], or null for all ones. The
/// result says which config ran.
inline Prepared triangle_attention(const Dispatcher& dispatcher,
                                   const TriangleAttentionShape& shape, void* o, const void* q,
                                   const void* k, const void* v, const void* bias, const void* mask,
                                   const RunOptions& options = {}) {
  if (shape.scale && !(*shape.scale > 0 && std::isfinite(*shape.scale)))
    throw Error(ErrorKind::invalid_argument,
                "triangle_attention: scale must be positive and finite");
  Prepared prepared = dispatcher.prepare("triangle_attention",
                                         {{"batch", shape.batch},
                                          {"n", shape.n},
                                          {"heads", shape.heads},
                                          {"queries", shape.queries},
                                          {"keys", shape.keys},
                                          {"width", shape.width},
                                          {"dtype", to_string(shape.type)},
                                          {"precision", detail::precision_name(shape.precision)},
                                          {"mask", to_string(shape.mask_type)},
                                          {"bias", to_string(shape.bias_type)},
                                          {"masked", detail::yes_if(mask != nullptr)}});
  prepared.run(
      std::array<Argument, 7>{o, q, k, v, bias, mask, Argument::scalar(shape.scale.value_or(0))},
      options);
  return prepared;
}

/// `y` and `x` are [batch, n, n, D], and `mask` is [batch, n, n], or null for all ones.
inline Prepared triangle_attention_update(const Dispatcher& dispatcher,
                                          const TriangleAttentionUpdateShape& shape, void* y,
                                          const void* x, const void* mask,
                                          const TriangleAttentionWeights& w,
                                          const RunOptions& options = {}) {
  Prepared prepared = dispatcher.prepare(
      "triangle_attention_update",
      {{"batch", shape.batch},
       {"n", shape.n},
       {"dim", shape.dim},
       {"heads", shape.heads},
       {"width", shape.width},
       {"dtype", to_string(shape.type)},
       {"precision", detail::precision_name(shape.precision)},
       {"mask", to_string(shape.mask_type)},
       {"weights", to_string(w.type)},
       {"norms", to_string(w.norm_type)},
       {"biased", detail::is_biased(w.pair_bias, w.query, w.key, w.value, w.gate, w.to_out)},
       {"residual", detail::yes_if(shape.adds_residual)},
       {"node", shape.node == Node::starting ? "starting" : "ending"},
       {"transpose_bias", detail::yes_if(shape.transposes_bias)},
       {"masked", detail::yes_if(mask != nullptr)},
       {"workspace", shape.workspace_limit}});
  prepared.run(
      std::to_array<Argument>({y, x, mask, w.norm.weight, w.norm.bias, w.pair_bias.weight,
                               w.pair_bias.bias, w.query.weight, w.query.bias, w.key.weight,
                               w.key.bias, w.value.weight, w.value.bias, w.gate.weight, w.gate.bias,
                               w.to_out.weight, w.to_out.bias, Argument::scalar(w.epsilon)}),
      options);
  return prepared;
}

/// `y` and `x` are [rows, D]. `mask` has a factor for each row's update, or is null.
inline Prepared transition(const Dispatcher& dispatcher, const TransitionShape& shape, void* y,
                           const void* x, const void* mask, const TransitionWeights& w,
                           const RunOptions& options = {}) {
  Prepared prepared = dispatcher.prepare(
      "transition", {{"rows", shape.rows},
                     {"dim", shape.dim},
                     {"hidden", shape.hidden},
                     {"activation", w.gate.weight != nullptr ? "swiglu" : "relu"},
                     {"dtype", to_string(shape.type)},
                     {"precision", detail::precision_name(shape.precision)},
                     {"mask", to_string(shape.mask_type)},
                     {"weights", to_string(w.type)},
                     {"norms", to_string(w.norm_type)},
                     {"biased", detail::is_biased(w.gate, w.up, w.down)},
                     {"residual", detail::yes_if(shape.adds_residual)}});
  prepared.run(std::to_array<Argument>({y, x, mask, w.norm.weight, w.norm.bias, w.gate.weight,
                                        w.gate.bias, w.up.weight, w.up.bias, w.down.weight,
                                        w.down.bias, Argument::scalar(w.epsilon)}),
               options);
  return prepared;
}

}  // namespace hone
