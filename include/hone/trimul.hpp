#pragma once

#include <array>
#include <cstdint>

#include "hone/dispatcher.hpp"

namespace hone {

enum class Direction { outgoing, incoming };

struct TrimulShape {
  std::int64_t batch = 1;
  std::int64_t n = 0;
  std::int64_t dim = 0;     ///< D: a multiple of 8, up to 1024.
  std::int64_t hidden = 0;  ///< H: a multiple of 8, up to 256.
  Direction direction = Direction::outgoing;
};

/// Contiguous device arrays. They are read afresh on every call.
struct TrimulWeights {
  const float* norm_weight = nullptr;         ///< [D]
  const float* norm_bias = nullptr;           ///< [D]
  const float* left_proj = nullptr;           ///< [H, D]
  const float* right_proj = nullptr;          ///< [H, D]
  const float* left_gate = nullptr;           ///< [H, D]
  const float* right_gate = nullptr;          ///< [H, D]
  const float* out_gate = nullptr;            ///< [H, D]
  const float* to_out_norm_weight = nullptr;  ///< [H]
  const float* to_out_norm_bias = nullptr;    ///< [H]
  const float* to_out = nullptr;              ///< [D, H]
};

inline Prepared prepare_trimul(const Dispatcher& dispatcher, const TrimulShape& shape) {
  const bool outgoing = shape.direction == Direction::outgoing;
  return dispatcher.prepare("trimul", {{"batch", shape.batch},
                                       {"n", shape.n},
                                       {"dim", shape.dim},
                                       {"hidden", shape.hidden},
                                       {"direction", outgoing ? "outgoing" : "incoming"}});
}

/// The triangle multiplicative update. `y` and `x` are [batch, n, n, D], aligned to 16 bytes;
/// `mask` is [batch, n, n], or null for all ones. The result says which config ran.
inline Prepared trimul(const Dispatcher& dispatcher, const TrimulShape& shape, float* y,
                       const float* x, const float* mask, const TrimulWeights& weights,
                       const RunOptions& options = {}) {
  Prepared prepared = prepare_trimul(dispatcher, shape);
  prepared.run(
      std::array<Argument, 13>{y, x, mask, weights.norm_weight, weights.norm_bias,
                               weights.left_proj, weights.right_proj, weights.left_gate,
                               weights.right_gate, weights.out_gate, weights.to_out_norm_weight,
                               weights.to_out_norm_bias, weights.to_out},
      options);
  return prepared;
}

}  // namespace hone
