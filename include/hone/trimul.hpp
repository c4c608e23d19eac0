#pragma once

#include <array>
#include <cstdint>

#include "hone/dispatcher.hpp"
#include "hone/op/dtype.hpp"

namespace hone {

enum class Direction { outgoing, incoming };

/// The output gate comes before the output projection, or after it as in OpenFold and Boltz.
enum class Gate { before, after };

struct TrimulShape {
  std::int64_t batch = 1;
  std::int64_t n = 0;
  std::int64_t dim = 0;     ///< D: a multiple of 8, up to 1024.
  std::int64_t hidden = 0;  ///< H: a multiple of 8, up to 256.
  Direction direction = Direction::outgoing;
  Gate gate = Gate::before;
  Accuracy accuracy = Accuracy::fast;
  DType type = DType::f32;  ///< Of x and y: f32, bf16 or f16.
  DType mask_type = DType::f32;
  bool adds_residual = false;        ///< y is x plus the update.
  std::int64_t workspace_limit = 0;  ///< In bytes, or 0 for none.
};

/// Contiguous device arrays. They are read afresh on every call. Vectors may be null.
struct TrimulWeights {
  const void* norm_weight = nullptr;         ///< [D]
  const void* norm_bias = nullptr;           ///< [D]
  const void* left_proj = nullptr;           ///< [H, D]
  const void* right_proj = nullptr;          ///< [H, D]
  const void* left_gate = nullptr;           ///< [H, D]
  const void* right_gate = nullptr;          ///< [H, D]
  const void* out_gate = nullptr;            ///< [H, D], or [D, D] if the gate comes after
  const void* to_out_norm_weight = nullptr;  ///< [H]
  const void* to_out_norm_bias = nullptr;    ///< [H]
  const void* to_out = nullptr;              ///< [D, H]
  const void* left_proj_bias = nullptr;
  const void* right_proj_bias = nullptr;
  const void* left_gate_bias = nullptr;
  const void* right_gate_bias = nullptr;
  const void* out_gate_bias = nullptr;
  const void* to_out_bias = nullptr;
  DType type = DType::f32;  ///< Of the linear layers.
  DType norm_type = type;
  float epsilon = 1e-5F;
};

/// A snapshot of the weights in the caller's device memory, aligned to 16 bytes. It serves any
/// batch, n and direction, and lasts only for this release of hone.
struct PackedTrimulWeights {
  void* data = nullptr;
};

namespace detail {

/// The fields of trimul, of which the first seven are those of trimul_pack.
inline std::array<FieldValue, 14> trimul_fields(const TrimulShape& shape,
                                                const TrimulWeights& weights, bool is_packed) {
  return {{{"dim", shape.dim},
           {"hidden", shape.hidden},
           {"dtype", to_string(shape.type)},
           {"accuracy", to_string(shape.accuracy)},
           {"gate", shape.gate == Gate::before ? "before" : "after"},
           {"weights", to_string(weights.type)},
           {"norms", to_string(weights.norm_type)},
           {"batch", shape.batch},
           {"n", shape.n},
           {"direction", shape.direction == Direction::outgoing ? "outgoing" : "incoming"},
           {"mask", to_string(shape.mask_type)},
           {"residual", shape.adds_residual ? "yes" : "no"},
           {"packed", is_packed ? "yes" : "no"},
           {"workspace", shape.workspace_limit}}};
}

template <class... Others>
auto with_weights(const TrimulWeights& w, Others... others) {
  return std::to_array<NamedArgument>({others...,
                                       {"norm.weight", w.norm_weight},
                                       {"norm.bias", w.norm_bias},
                                       {"left_proj.weight", w.left_proj},
                                       {"left_proj.bias", w.left_proj_bias},
                                       {"right_proj.weight", w.right_proj},
                                       {"right_proj.bias", w.right_proj_bias},
                                       {"left_gate.weight", w.left_gate},
                                       {"left_gate.bias", w.left_gate_bias},
                                       {"right_gate.weight", w.right_gate},
                                       {"right_gate.bias", w.right_gate_bias},
                                       {"out_gate.weight", w.out_gate},
                                       {"out_gate.bias", w.out_gate_bias},
                                       {"to_out_norm.weight", w.to_out_norm_weight},
                                       {"to_out_norm.bias", w.to_out_norm_bias},
                                       {"to_out.weight", w.to_out},
                                       {"to_out.bias", w.to_out_bias},
                                       {"eps", Argument::scalar(w.epsilon)}});
}

inline Prepared prepare_trimul_pack(const Dispatcher& dispatcher, const TrimulShape& shape,
                                    const TrimulWeights& weights) {
  return dispatcher.prepare("trimul_pack", Shape(trimul_fields(shape, weights, false).data(), 7));
}

}  // namespace detail

/// Of the weights, only their types matter here.
inline Prepared prepare_trimul(const Dispatcher& dispatcher, const TrimulShape& shape,
                               const TrimulWeights& weights = {}) {
  return dispatcher.prepare("trimul", Shape(detail::trimul_fields(shape, weights, false)));
}

inline Prepared prepare_trimul(const Dispatcher& dispatcher, const TrimulShape& shape,
                               PackedTrimulWeights /*weights*/) {
  return dispatcher.prepare("trimul", Shape(detail::trimul_fields(shape, {}, true)));
}

/// The triangle multiplicative update. `y` and `x` are [batch, n, n, D], aligned to 16 bytes;
/// `mask` is [batch, n, n], or null for all ones. The result says which config ran.
inline Prepared trimul(const Dispatcher& dispatcher, const TrimulShape& shape, void* y,
                       const void* x, const void* mask, const TrimulWeights& weights,
                       const RunOptions& options = {}) {
  Prepared prepared = prepare_trimul(dispatcher, shape, weights);
  prepared.run_by_name(detail::with_weights(weights, NamedArgument{"y", y}, NamedArgument{"x", x},
                                            NamedArgument{"mask", mask}),
                       options);
  return prepared;
}

/// The shape's dim, hidden, gate, accuracy and type must be those that the weights were packed for.
inline Prepared trimul(const Dispatcher& dispatcher, const TrimulShape& shape, void* y,
                       const void* x, const void* mask, PackedTrimulWeights weights,
                       const RunOptions& options = {}) {
  Prepared prepared = prepare_trimul(dispatcher, shape, weights);
  prepared.run(std::array<Argument, 4>{y, x, mask, weights.data}, options);
  return prepared;
}

inline std::size_t packed_trimul_bytes(const Dispatcher& dispatcher, const TrimulShape& shape) {
  return detail::prepare_trimul_pack(dispatcher, shape, {}).operand_bytes(0);
}

/// Fills packed_trimul_bytes() of `packed`.
inline void pack_trimul(const Dispatcher& dispatcher, const TrimulShape& shape,
                        PackedTrimulWeights packed, const TrimulWeights& weights,
                        const RunOptions& options = {}) {
  detail::prepare_trimul_pack(dispatcher, shape, weights)
      .run_by_name(detail::with_weights(weights, NamedArgument{"packed", packed.data}), options);
}

}  // namespace hone
