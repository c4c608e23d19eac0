#pragma once

#include <vector>

#include "hone/op/op.hpp"
#include "templates/trimul/kernels/layout.hpp"

namespace hone::trimul_op {

/// The operands that make up the weights, in order.
enum Weight {
  kNormWeight,
  kNormBias,
  kLeftProj,
  kRightProj,
  kLeftGate,
  kRightGate,
  kOutGate,
  kOutNormWeight,
  kOutNormBias,
  kToOut,
  kLeftProjBias,
  kRightProjBias,
  kLeftGateBias,
  kRightGateBias,
  kOutGateBias,
  kToOutBias,
  kEpsilon,
};

constexpr float kUsualEpsilon = 1e-5F;

/// The fields that `trimul` and `trimul_pack` share, and what follows from them.
struct Layer {
  explicit Layer(const Problem& of);

  static std::vector<Field> fields();

  /// One for each Weight.
  static const std::vector<OperandSpec>& weight_specs();
  static OperandSpec packed_spec(Role role);

  std::vector<Operand> weights() const;
  /// Its operands are the packed weights, then weights().
  /// An `epsilon` takes the place of that operand.
  Plan pack_plan(std::optional<float> epsilon = std::nullopt) const;
  /// Its arguments for the search of a mask are still to be added.
  Launch pack_launch(Ref packed, int first_weight, DType mask_type, int packings) const;
  /// A kernel that includes form.cuh.
  Kernel kernel(const std::string& name, Config constants) const;

  Problem problem;
  DType type;
  DType weight_type;
  DType norm_type;
  Form form;
};

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

/// The parameters that start with `prefix`, without it.
Config stage_constants(const Config& config, const std::string& prefix);

/// `count` operands from `first` on.
std::vector<Ref> operands_from(int first, int count);

}  // namespace hone::trimul_op
