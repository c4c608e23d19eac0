#include "templates/trimul/backward/checks.hpp"

#include <cmath>

#include "templates/trimul/backward/operands.hpp"
#include "templates/trimul/backward/unfused.hpp"
#include "templates/trimul/checks/inputs.hpp"
#include "templates/trimul/plan/plan.hpp"

namespace hone::trimul_op {
namespace {

/// The relative RMS error allowed to a run of a gradient of some type. A whole gradient's is about
/// a third of that.
float allowed_error(const Sizes& sizes, DType type) {
  const float of_sums = sizes.form.parts == 2 ? 1e-4F : sizes.type == DType::f16 ? 4e-3F : 2e-2F;
  return std::max(of_sums, type == DType::bf16 ? 0x1p-8F : type == DType::f16 ? 0x1p-11F : 0);
}

Check check_on(const Sizes& sizes, const TestInput& input, float upstream, std::string name) {
  const std::vector<Operand> operands = sizes.problem.op().operands(sizes.problem);
  const Ref expected{static_cast<int>(operands.size())};
  Check check{.name = std::move(name)};
  // The mean of t grows as n, and its spread as the root of n. If the mean took over, a few
  // channels would make up each gradient, and their sums may cancel by chance.
  // A shut gate is an exponential. Among many pairs, one outlier would make up a row of t, whose
  // norm then cancels most of its gradient. No arithmetic with bf16 operands keeps what is left.
  const Filler filler(
      sizes, input,
      {.means = 0.5F * std::pow(static_cast<float>(sizes.n), -0.25F), .shut_gates = 0.25F});
  filler.fill_input(check.fill, kX, kMask);
  filler.fill_weights(check.fill, kFirstWeight);
  check.fill.add(
      "fill", fill_step(kDy, sizes.type, sizes.pairs() * sizes.form.dim, {.scale = upstream}, 99));
  if (sizes.saves) {
    // With a config that runs on every device.
    check.fill.append(planes_plan(sizes, DeviceInfo::typical("sm_86")),
                      joined(operands_from(0, kSavedPlanes.operand), {kGivenPlanes, kGivenUnits}));
  }

  std::vector<Ref> of_reference = operands_from(0, kGivenPlanes.operand);
  for (Ref& ref : of_reference) {
    const Operand& operand = operands[ref.operand];
    if (operand.role != Role::out) continue;
    const Ref wanted = expected + check.expected_bytes;
    const float relative = allowed_error(sizes, operand.type);
    // A row of a weight's gradient is nearly a multiple of one sum over all the pairs. That sum may
    // cancel by chance, so a few rows alone have no relative accuracy in any arithmetic.
    const bool interleaves = ref.operand != kDx.operand;
    check.measure.add("measure",
                      compare_runs_step(ref, operand.type, wanted, operand.elements(), interleaves,
                                        {operand.type == DType::f16 ? 0x1p-24F : 0, relative},
                                        {expected.operand + 1}));
    check.expected_bytes += 4 * operand.elements();
    ref = wanted;
  }
  Sizes exact = sizes;
  exact.saves = false;
  check.reference.append(unfused_backward_plan(exact, DType::f64), of_reference);
  return check;
}

}  // namespace

std::vector<Check> backward_checks(const Sizes& sizes) {
  // A sum over all the pairs must stay within fp16's range, and so must a small upstream gradient.
  const bool has_f16 =
      sizes.type == DType::f16 || sizes.weight_type == DType::f16 || sizes.norm_type == DType::f16;
  std::vector<Check> checks;
  for (const TestInput& input : kTestInputs) {
    if ((input.has_loud_sample && sizes.batch == 1) || (has_f16 && input.shut_by > 0)) continue;
    checks.push_back(check_on(sizes, input, has_f16 ? 0.125F : 1, input.name));
  }
  if (has_f16) return checks;
  checks.push_back(check_on(sizes, kTestInputs[0], 1e-9F, "a tiny upstream gradient"));
  checks.push_back(check_on(sizes, kTestInputs[0], 1e4F, "a scaled loss"));
  return checks;
}

}  // namespace hone::trimul_op
