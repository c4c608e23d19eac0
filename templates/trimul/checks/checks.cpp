#include "templates/trimul/checks/checks.hpp"

#include "templates/trimul/checks/inputs.hpp"
#include "templates/trimul/checks/unfused.hpp"
#include "templates/trimul/plan/plan.hpp"
#include "templates/trimul/plan/space.hpp"

namespace hone::trimul_op {
namespace {

/// `full` cannot be finer than the rounding of y.
Tolerance tolerance_of(const Layer& layer) {
  if (layer.form.parts == 1) return {2e-2F, 2e-2F};
  const float rounding = layer.type == DType::bf16  ? 0x1p-8F
                         : layer.type == DType::f16 ? 0x1p-11F
                                                    : 0;
  return {1e-4F, 1e-4F + rounding};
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
  const Ref expected{static_cast<int>(sizes.problem.op().operands(sizes.problem).size())};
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
      check.fill.append(sizes.pack_plan(kUsualEpsilon), joined({Ref{kFirstWeight}}, plain));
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
