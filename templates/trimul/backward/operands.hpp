#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

// A backward pass starts with the operands of the forward pass, where dx stands in the place of y.
constexpr Ref kDx = kY;
constexpr Ref kDy{kFirstWeight + kEpsilon + 1};
/// One for each Weight but the epsilon.
constexpr int kFirstGradient = kDy.operand + 1;
// These two follow if the forward pass saved them.
constexpr Ref kGivenPlanes{kFirstGradient + kEpsilon};
constexpr Ref kGivenUnits{kFirstGradient + kEpsilon + 1};

/// The gradients of a and of b, from that of t. All are planes of `side` by `side`.
inline std::array<Gemm, 2> side_gradients(const Sizes& sizes, DType type, i64 side,
                                          std::array<Ref, 2> gradients, std::array<Ref, 2> sides,
                                          Ref dt) {
  const auto planes = [&](Ref data, bool transposed = false) {
    return Matrices{data, type, side, side * side, transposed};
  };
  const auto product = [&](Ref out, const Matrices& left, const Matrices& right) {
    return Gemm{side, side, side, i64{sizes.batch} * sizes.form.hidden, left, right, planes(out)};
  };
  if (sizes.incoming) {
    return {product(gradients[0], planes(sides[1]), planes(dt, true)),
            product(gradients[1], planes(sides[0]), planes(dt))};
  }
  return {product(gradients[0], planes(dt), planes(sides[1])),
          product(gradients[1], planes(dt, true), planes(sides[0]))};
}

}  // namespace hone::trimul_op
