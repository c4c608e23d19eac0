#include "templates/trimul/checks/inputs.hpp"

#include <cmath>

namespace hone::trimul_op {

void Filler::fill_input(Plan& plan, Ref x, Ref mask) const {
  RandomValues values = input_.x;
  // The largest draw is 5e6 times the scale, and must stay finite.
  if (values.distribution == Distribution::cauchy && sizes_.type == DType::f16)
    values.scale = 0.01F;
  // bf16 could not tell the values apart.
  if (sizes_.type == DType::bf16) values.offset /= 16;
  plan.add("fill", fill_step(x, sizes_.type, sizes_.pairs() * sizes_.form.dim, values, seed_ + 50));
  plan.add("fill", fill_step(mask, sizes_.mask_type, sizes_.pairs(),
                             {Distribution::bernoulli, input_.mask_value, 0, input_.mask_chance},
                             seed_ + 51));
  if (!input_.has_loud_sample) return;
  const i64 pairs = i64{sizes_.n} * sizes_.n;
  const int bytes = size_of(sizes_.mask_type);
  plan.add("fill", fill_step(mask + (sizes_.pairs() - pairs) * bytes, sizes_.mask_type, pairs,
                             {Distribution::bernoulli, bytes == 1 ? 127.0F : 3e4F}, seed_ + 52));
}

std::vector<Ref> Filler::fill_weights(Plan& plan, std::optional<int> first) const {
  const std::vector<Operand> weights = sizes_.weights();
  std::vector<Ref> refs;
  for (int index = 0; index < kEpsilon; ++index) {
    const Operand& weight = weights[index];
    refs.push_back(first ? Ref{*first + index} : plan.reserve(weight.name, weight.bytes()));
    plan.add("fill", fill_step(refs.back(), weight.type, weight.elements(),
                               values_of(static_cast<Weight>(index)), seed_ + index));
  }
  return refs;
}

/// A shut gate has no ceiling, so the output's varies little, or y would outgrow the tolerance.
RandomValues Filler::values_of(Weight weight) const {
  const float scale = scale_of(weight);
  if (input_.shut_by == 0) return {.scale = scale};
  const float per_column = 1 / std::sqrt(static_cast<float>(sizes_.form.dim));
  switch (weight) {
    case kLeftProj:
    case kRightProj: return {.scale = scale * std::exp(input_.shut_by)};
    case kToOut: return {.scale = scale * std::exp(input_.shut_by) / 4};
    case kLeftGate:
    case kRightGate: return {.scale = per_column * tempering_.shut_gates};
    case kOutGate: return {.scale = per_column / 8};
    case kLeftGateBias:
    case kRightGateBias:
    case kOutGateBias: return {.scale = 0.125F, .offset = -input_.shut_by};
    default: return {.scale = scale};
  }
}

float Filler::scale_of(Weight weight) const {
  const auto inverse_root = [](int size) { return 1 / std::sqrt(static_cast<float>(size)); };
  const float of_hidden = inverse_root(sizes_.form.hidden);
  switch (weight) {
    case kLeftProj:
    case kRightProj: return input_.projection_gain * of_hidden;
    case kLeftGate:
    case kRightGate: return of_hidden;
    case kOutGate: return inverse_root(sizes_.form.gate_width());
    case kToOut: return inverse_root(sizes_.form.dim);
    case kNormBias:
    case kLeftProjBias:
    case kRightProjBias: return tempering_.means;
    default: return 1;
  }
}

}  // namespace hone::trimul_op
