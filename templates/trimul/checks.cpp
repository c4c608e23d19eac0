#include "templates/trimul/checks.hpp"

#include <cmath>

#include "hone/op/steps.hpp"
#include "templates/trimul/unfused.hpp"

namespace hone::trimul_op {
namespace {

constexpr Tolerance kFastTolerance{.absolute = 2e-2F, .relative = 2e-2F};

struct TestInput {
  const char* name;
  RandomValues x = {};
  float mask_chance = 1;
  float mask_value = 1;
  float projection_gain = 1;
};

constexpr TestInput kTestInputs[] = {
    {.name = "normal input"},
    {.name = "Cauchy input, half masked", .x = {Distribution::cauchy, 2}, .mask_chance = 0.5F},
    {.name = "mean far above spread, mostly masked", .x = {.offset = 1000}, .mask_chance = 0.1F},
    {.name = "a and b in the thousands", .mask_value = 10, .projection_gain = 100},
    {.name = "all masked", .mask_chance = 0},
};

RandomValues values_of(Ref operand, const Sizes& sizes, const TestInput& input) {
  const auto inverse_root = [](int size) { return 1 / std::sqrt(static_cast<float>(size)); };
  if (operand == kX) return input.x;
  if (operand == kMask) {
    return {.distribution = Distribution::bernoulli,
            .scale = input.mask_value,
            .chance = input.mask_chance};
  }
  if (operand == kLeftProj || operand == kRightProj) {
    return {.scale = input.projection_gain * inverse_root(sizes.hidden)};
  }
  if (operand == kLeftGate || operand == kRightGate || operand == kOutGate) {
    return {.scale = inverse_root(sizes.hidden)};
  }
  return {.scale = operand == kToOut ? inverse_root(sizes.dim) : 1};
}

}  // namespace

std::vector<Check> make_checks(const Sizes& sizes, const std::vector<Operand>& operands) {
  const i64 outputs = sizes.pairs() * sizes.dim;
  std::vector<Check> checks;
  i64 seed = 0;
  for (const TestInput& input : kTestInputs) {
    Check& check = checks.emplace_back();
    check.name = input.name;
    for (int index = 0; index < std::ssize(operands); ++index) {
      const Operand& operand = operands[index];
      if (operand.role != Role::in) continue;
      check.fill.add("fill",
                     fill_step({index}, operand.type, operand.bytes() / size_of(operand.type),
                               values_of({index}, sizes, input), ++seed));
    }
    check.reference = unfused_plan(sizes, DType::f64, kExpected);
    check.expected_bytes = outputs * size_of(DType::f32);
    check.measure.add("measure",
                      compare_step(kY, DType::f32, kExpected, outputs, kFastTolerance, kScore));
  }
  return checks;
}

}  // namespace hone::trimul_op
