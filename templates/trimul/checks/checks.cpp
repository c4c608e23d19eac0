#include "templates/trimul/checks/checks.hpp"

#include <cmath>

#include "hone/op/steps.hpp"
#include "templates/trimul/checks/unfused.hpp"
#include "templates/trimul/plan/plan.hpp"
#include "templates/trimul/plan/space.hpp"

namespace hone::trimul_op {
namespace {

struct TestInput {
  const char* name;
  RandomValues x = {};
  float mask_chance = 1;
  float mask_value = 1;
  float projection_gain = 1;
  float shut_by =
      0;  ///< Comes off each gate's bias. The weights that meet the gate make up for it.
  bool has_loud_sample = false;  ///< The last sample's mask is far larger than the others'.
};

constexpr TestInput kTestInputs[] = {
    {.name = "normal input"},
    {.name = "Cauchy input, half masked", .x = {Distribution::cauchy, 2}, .mask_chance = 0.5F},
    {.name = "mean far above spread, mostly masked", .x = {.offset = 1000}, .mask_chance = 0.1F},
    {.name = "a and b in the thousands", .mask_value = 10, .projection_gain = 100},
    {.name = "all masked", .mask_chance = 0},
    {.name = "gates nearly shut", .shut_by = 10},
    {.name = "one sample's mask far above the others'", .has_loud_sample = true},
};

/// `full` cannot be finer than the rounding of y.
Tolerance tolerance_of(const Layer& layer) {
  if (layer.form.parts == 1) return {2e-2F, 2e-2F};
  const float rounding = layer.type == DType::bf16  ? 0x1p-8F
                         : layer.type == DType::f16 ? 0x1p-11F
                                                    : 0;
  return {1e-4F, 1e-4F + rounding};
}

/// Fills the same arrays, wherever they lie, in the same way every time.
class Filler {
 public:
  Filler(const Sizes& sizes, const TestInput& input)
      : sizes_(sizes), input_(input), seed_(100 * (&input - kTestInputs)) {}

  void fill_input(Plan& plan, Ref x, Ref mask) const {
    RandomValues values = input_.x;
    // The largest draw is 5e6 times the scale, and must stay finite.
    if (values.distribution == Distribution::cauchy && sizes_.type == DType::f16)
      values.scale = 0.01F;
    // bf16 could not tell the values apart.
    if (sizes_.type == DType::bf16) values.offset /= 16;
    plan.add("fill",
             fill_step(x, sizes_.type, sizes_.pairs() * sizes_.form.dim, values, seed_ + 50));
    plan.add("fill", fill_step(mask, sizes_.mask_type, sizes_.pairs(),
                               {Distribution::bernoulli, input_.mask_value, 0, input_.mask_chance},
                               seed_ + 51));
    if (!input_.has_loud_sample) return;
    const i64 pairs = i64{sizes_.n} * sizes_.n;
    const int bytes = size_of(sizes_.mask_type);
    plan.add("fill", fill_step(mask + (sizes_.pairs() - pairs) * bytes, sizes_.mask_type, pairs,
                               {Distribution::bernoulli, bytes == 1 ? 127.0F : 3e4F}, seed_ + 52));
  }

  /// The weights' arrays: the operands from `first`, or new ones in the plan's workspace.
  std::vector<Ref> fill_weights(Plan& plan, std::optional<int> first) const {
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

 private:
  /// A shut gate has no ceiling, so the output's varies little, or y would outgrow the tolerance.
  RandomValues values_of(Weight weight) const {
    const float scale = scale_of(weight);
    if (input_.shut_by == 0) return {.scale = scale};
    const float per_column = 1 / std::sqrt(static_cast<float>(sizes_.form.dim));
    switch (weight) {
      case kLeftProj:
      case kRightProj: return {.scale = scale * std::exp(input_.shut_by)};
      case kToOut: return {.scale = scale * std::exp(input_.shut_by) / 4};
      case kLeftGate:
      case kRightGate: return {.scale = per_column};
      case kOutGate: return {.scale = per_column / 8};
      case kLeftGateBias:
      case kRightGateBias:
      case kOutGateBias: return {.scale = 0.125F, .offset = -input_.shut_by};
      default: return {.scale = scale};
    }
  }

  float scale_of(Weight weight) const {
    const auto inverse_root = [](int size) { return 1 / std::sqrt(static_cast<float>(size)); };
    const float of_hidden = inverse_root(sizes_.form.hidden);
    switch (weight) {
      case kLeftProj:
      case kRightProj: return input_.projection_gain * of_hidden;
      case kLeftGate:
      case kRightGate: return of_hidden;
      case kOutGate: return inverse_root(sizes_.form.gate_width());
      case kToOut: return inverse_root(sizes_.form.dim);
      default: return 1;
    }
  }

  const Sizes& sizes_;
  const TestInput& input_;
  i64 seed_;
};

/// The pack plan with the usual epsilon in the place of that operand.
Plan usual_pack_plan(const Layer& layer) {
  Launch launch = std::get<Launch>(layer.pack_plan().steps().front().work);
  launch.arguments.back() = Literal(kUsualEpsilon);
  Plan plan;
  plan.add("pack", std::move(launch));
  return plan;
}

Launch compare(const Sizes& sizes, Ref y, Ref expected, Ref score) {
  return compare_step(y, sizes.type, expected, sizes.pairs() * sizes.form.dim, tolerance_of(sizes),
                      score);
}

i64 expected_bytes(const Sizes& sizes) {
  return sizes.pairs() * sizes.form.dim * size_of(DType::f32);
}

}  // namespace

std::vector<Check> trimul_checks(const Sizes& sizes) {
  const Ref expected{kFirstWeight + (sizes.is_packed ? 1 : kEpsilon + 1)};
  const Plan exact = unfused_plan(sizes, DType::f64, DType::f32);
  std::vector<Check> checks;
  for (const TestInput& input : kTestInputs) {
    if (input.has_loud_sample && sizes.batch == 1) continue;
    const Filler filler(sizes, input);
    Check& check =
        checks.emplace_back(Check{.name = input.name, .expected_bytes = expected_bytes(sizes)});
    filler.fill_input(check.fill, kX, kMask);
    if (sizes.is_packed) {
      const std::vector<Ref> plain = filler.fill_weights(check.fill, std::nullopt);
      check.fill.append(usual_pack_plan(sizes), joined({Ref{kFirstWeight}}, plain));
    }
    const std::vector<Ref> weights = sizes.is_packed
                                         ? filler.fill_weights(check.reference, std::nullopt)
                                         : filler.fill_weights(check.fill, kFirstWeight);
    check.reference.append(exact, joined({expected, kX, kMask}, weights));
    check.measure.add("measure", compare(sizes, kY, expected, {expected.operand + 1}));
  }
  return checks;
}

std::vector<Check> pack_checks(const Layer& layer, const DeviceInfo& device) {
  constexpr Ref kPacked{0};
  constexpr Ref kScore{kEpsilon + 3};
  const Sizes sizes(layer, 5);
  const Filler filler(sizes, kTestInputs[0]);
  Check check{.name = kTestInputs[0].name};
  const std::vector<Ref> weights = filler.fill_weights(check.fill, 1);
  Plan& plan = check.measure;
  const i64 bytes = sizes.pairs() * sizes.form.dim * size_of(sizes.type);
  const std::vector<Ref> own = {plan.reserve("y", bytes), plan.reserve("x", bytes),
                                plan.reserve("mask", sizes.pairs() * size_of(sizes.mask_type))};
  const Ref expected = plan.reserve("expected", expected_bytes(sizes));
  filler.fill_input(plan, own[1], own[2]);
  plan.append(fused_plan(sizes, make_default_config(sizes, device), device),
              joined(own, {kPacked}));
  plan.append(unfused_plan(sizes, DType::f64, DType::f32),
              joined({expected, own[1], own[2]}, weights));
  plan.add("measure", compare(sizes, own[0], expected, kScore));
  return {check};
}

}  // namespace hone::trimul_op
