#pragma once

#include <vector>

#include "hone/trimul.hpp"

namespace hone {

/// Where the gradients of TrimulWeights go, each with the shape and the type of its weight. They
/// are overwritten, not added to. Those of vectors may be null.
struct TrimulGradients {
  void* norm_weight = nullptr;
  void* norm_bias = nullptr;
  void* left_proj = nullptr;
  void* right_proj = nullptr;
  void* left_gate = nullptr;
  void* right_gate = nullptr;
  void* out_gate = nullptr;
  void* to_out_norm_weight = nullptr;
  void* to_out_norm_bias = nullptr;
  void* to_out = nullptr;
  void* left_proj_bias = nullptr;
  void* right_proj_bias = nullptr;
  void* left_gate_bias = nullptr;
  void* right_gate_bias = nullptr;
  void* out_gate_bias = nullptr;
  void* to_out_bias = nullptr;
};

/// The caller's device memory, aligned to 16 bytes, in which a forward pass leaves a, b and t for
/// the backward pass. It needs `fast` accuracy, and an x of f32 or bf16.
struct SavedTrimul {
  void* data = nullptr;
};

namespace detail {

inline std::size_t saved_planes_bytes(const TrimulShape& shape) {
  const std::int64_t side = (shape.n + 15) / 16 * 16;
  return 6 * shape.batch * shape.hidden * side * side;
}

inline void* saved_units(const TrimulShape& shape, SavedTrimul saved) {
  return saved.data == nullptr ? nullptr
                               : static_cast<char*>(saved.data) + saved_planes_bytes(shape);
}

}  // namespace detail

inline std::size_t saved_trimul_bytes(const TrimulShape& shape) {
  return detail::saved_planes_bytes(shape) + 12 * shape.batch * shape.hidden;
}

/// As trimul(), and it fills saved_trimul_bytes() of `saved`. It takes no workspace limit.
inline Prepared trimul_saving(const Dispatcher& dispatcher, const TrimulShape& shape, void* y,
                              SavedTrimul saved, const void* x, const void* mask,
                              const TrimulWeights& weights, const RunOptions& options = {}) {
  Prepared prepared =
      dispatcher.prepare("trimul_saving", Shape(detail::trimul_fields(shape, weights, false)));
  prepared.run_by_name(
      detail::with_weights(weights, NamedArgument{"y", y}, NamedArgument{"x", x},
                           NamedArgument{"mask", mask}, NamedArgument{"planes", saved.data},
                           NamedArgument{"units", detail::saved_units(shape, saved)}),
      options);
  return prepared;
}

/// The gradients of x and of the weights, from `dy`, that of y. `dx` and `dy` are like x. Without
/// what trimul_saving() saved for the same arguments, it works that out again.
inline Prepared trimul_backward(const Dispatcher& dispatcher, const TrimulShape& shape, void* dx,
                                const TrimulGradients& gradients, const void* dy, const void* x,
                                const void* mask, const TrimulWeights& weights,
                                SavedTrimul saved = {}, const RunOptions& options = {}) {
  const auto of_forward = detail::trimul_fields(shape, weights, false);
  std::vector<FieldValue> fields(of_forward.begin(), of_forward.end());
  fields.push_back({"saved", saved.data != nullptr ? "yes" : "no"});
  const auto inputs = detail::with_weights(weights, NamedArgument{"x", x},
                                           NamedArgument{"mask", mask}, NamedArgument{"dy", dy});
  std::vector<NamedArgument> operands = {{"dx", dx},
                                         {"norm.weight.grad", gradients.norm_weight},
                                         {"norm.bias.grad", gradients.norm_bias},
                                         {"left_proj.weight.grad", gradients.left_proj},
                                         {"left_proj.bias.grad", gradients.left_proj_bias},
                                         {"right_proj.weight.grad", gradients.right_proj},
                                         {"right_proj.bias.grad", gradients.right_proj_bias},
                                         {"left_gate.weight.grad", gradients.left_gate},
                                         {"left_gate.bias.grad", gradients.left_gate_bias},
                                         {"right_gate.weight.grad", gradients.right_gate},
                                         {"right_gate.bias.grad", gradients.right_gate_bias},
                                         {"out_gate.weight.grad", gradients.out_gate},
                                         {"out_gate.bias.grad", gradients.out_gate_bias},
                                         {"to_out_norm.weight.grad", gradients.to_out_norm_weight},
                                         {"to_out_norm.bias.grad", gradients.to_out_norm_bias},
                                         {"to_out.weight.grad", gradients.to_out},
                                         {"to_out.bias.grad", gradients.to_out_bias}};
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  if (saved.data != nullptr) {
    operands.insert(operands.end(),
                    {{"planes", saved.data}, {"units", detail::saved_units(shape, saved)}});
  }
  Prepared prepared = dispatcher.prepare("trimul_backward", Shape(fields));
  prepared.run_by_name(operands, options);
  return prepared;
}

}  // namespace hone
