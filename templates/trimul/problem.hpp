#pragma once

#include "hone/op/plan.hpp"
#include "hone/op/problem.hpp"

namespace hone::trimul_op {

// The operands, in the order of a call.
constexpr Ref kY{0};
constexpr Ref kX{1};
constexpr Ref kMask{2};
constexpr Ref kNormWeight{3};
constexpr Ref kNormBias{4};
constexpr Ref kLeftProj{5};
constexpr Ref kRightProj{6};
constexpr Ref kLeftGate{7};
constexpr Ref kRightGate{8};
constexpr Ref kOutGate{9};
constexpr Ref kOutNormWeight{10};
constexpr Ref kOutNormBias{11};
constexpr Ref kToOut{12};
// What checks see beside them.
constexpr Ref kExpected{13};
constexpr Ref kScore{14};

/// A TriMul problem's fields, by name.
struct Sizes {
  explicit Sizes(const Problem& problem)
      : batch(static_cast<int>(problem["batch"])),
        n(static_cast<int>(problem["n"])),
        dim(static_cast<int>(problem["dim"])),
        hidden(static_cast<int>(problem["hidden"])),
        incoming(problem.choice("direction") == "incoming") {}

  i64 pairs() const { return i64{batch} * n * n; }

  /// The product over k of `count` square planes of a and b, each `side` long.
  Gemm contraction(Ref t, Ref a, Ref b, DType type, i64 side, i64 count) const {
    return {.m = side,
            .n = side,
            .k = side,
            .batch = count,
            .a = {a, type, side, side * side, incoming},
            .b = {b, type, side, side * side, !incoming},
            .c = {t, type, side, side * side}};
  }

  int batch;
  int n;
  int dim;
  int hidden;
  bool incoming;
};

}  // namespace hone::trimul_op
