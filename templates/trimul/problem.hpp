#pragma once

#include "templates/trimul/layer.hpp"

namespace hone::trimul_op {

// The first operands of a call. The weights follow, plain or packed.
constexpr Ref kY{0};
constexpr Ref kX{1};
constexpr Ref kMask{2};
constexpr int kFirstWeight = 3;

/// A TriMul problem's fields, by name.
struct Sizes : Layer {
  explicit Sizes(const Problem& of)
      : Layer(of),
        batch(static_cast<int>(problem["batch"])),
        n(static_cast<int>(problem["n"])),
        incoming(problem.choice("direction") == "incoming"),
        is_residual(problem.choice("residual") == "yes"),
        is_packed(problem.choice("packed") == "yes"),
        mask_type(problem.type("mask")),
        workspace_limit(problem["workspace"]) {}

  /// A single sample of a layer, with packed weights.
  Sizes(const Layer& layer, int side) : Layer(layer), n(side), is_packed(true) {}

  i64 pairs() const { return i64{batch} * n * n; }

  /// The blocks that share the search for one sample's largest mask value.
  int mask_parts() const { return pieces(kMaskParts, batch); }

  int batch = 1;
  int n;
  bool incoming = false;
  bool is_residual = false;
  bool is_packed;
  DType mask_type = DType::f32;
  i64 workspace_limit = 0;
};

}  // namespace hone::trimul_op
