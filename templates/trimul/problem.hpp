#pragma once

#include "templates/trimul/layer.hpp"

namespace hone::trimul_op {

// The first operands of a call. The weights follow, plain or packed.
constexpr Ref kY{0};
constexpr Ref kX{1};
constexpr Ref kMask{2};
constexpr int kFirstWeight = 3;
// After its weights, a call that saves has a, b and t, and what 1 stands for in each plane.
constexpr Ref kSavedPlanes{kFirstWeight + kEpsilon + 1};
constexpr Ref kSavedUnits{kFirstWeight + kEpsilon + 2};

/// A TriMul problem's fields, by name.
struct Sizes : Layer {
  explicit Sizes(const Problem& of, bool saves_planes = false)
      : Layer(of),
        saves(saves_planes),
        batch(static_cast<int>(problem["batch"])),
        n(static_cast<int>(problem["n"])),
        incoming(problem.choice("direction") == "incoming"),
        is_residual(problem.choice("residual") == "yes"),
        is_packed(problem.choice("packed") == "yes"),
        mask_type(problem.type("mask")),
        workspace_limit(problem["workspace"]) {}

  /// Those of `trimul`. The ops for training take no packed weights and no workspace limit.
  static std::vector<Field> fields(bool is_for_training);
  static OperandSpec pairs_spec(const char* name, Role role);
  /// `result`, which is like x, then x and the mask.
  static std::vector<OperandSpec> first_specs(const char* result);
  static std::vector<OperandSpec> saved_specs(Role role);

  /// Throws if an op for training cannot take all the samples at once.
  void validate_for_training() const;

  /// A single sample of a layer, with packed weights.
  Sizes(const Layer& layer, int side) : Layer(layer), n(side), is_packed(true) {}

  i64 pairs() const { return i64{batch} * n * n; }

  /// Of a saved plane.
  int pitch() const { return pieces(n, kWarpRows) * kWarpRows; }
  i64 padded_pairs() const { return i64{batch} * pitch() * pitch(); }

  /// The blocks that share the search for one sample's largest mask value.
  int mask_parts() const { return pieces(kMaskParts, batch); }

  bool saves = false;
  int batch = 1;
  int n;
  bool incoming = false;
  bool is_residual = false;
  bool is_packed;
  DType mask_type = DType::f32;
  i64 workspace_limit = 0;
};

}  // namespace hone::trimul_op
