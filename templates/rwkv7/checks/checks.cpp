// The operators' test inputs, and their references in fp64.
#include "templates/rwkv7/checks/checks.hpp"

#include <cmath>

#include "templates/rwkv7/base_op.hpp"

namespace hone::rwkv7_op {
namespace {

struct Twist {
  const char* name;
  float gain = 1;
  float offset = 0;
  bool is_typical = false;
  bool cancels = false;  ///< The weights of a product come in opposite pairs.
};

constexpr Twist kTwists[] = {{"typical input", 1, 0, true},
                             {"large values", 300},
                             {"tiny values", 0x1p-10F},
                             {"negative values", 1, -8},
                             {"positive values", 1, 8},
                             {"zeros", 0},
                             {"sums that cancel", 1.0F / 32, 1, false, true}};

RandomValues test_values(Kind kind, const Sizes& sizes, const Twist& twist, bool meets_key) {
  const double density = twist.is_typical ? sizes.density : 0.5;
  const auto channels = static_cast<float>(sizes.channels);
  // With a mean of 1 in its input, an offset in the key sets the density.
  const float mean = twist.offset + (meets_key && twist.is_typical ? 1.0F : 0);
  switch (kind) {
    case Kind::varied_rows:
    case Kind::shift_state: return {.scale = twist.gain, .offset = mean};
    case Kind::negated_unit: return {.scale = -1.0F / 8};
    case Kind::half_unit: return {.scale = 1.0F / 16};
    case Kind::mix_weights:
      return {Distribution::uniform, meets_key && twist.is_typical ? 0.0F : 1};
    case Kind::activations:
      return {Distribution::sparse, twist.gain, twist.offset, static_cast<float>(density)};
    case Kind::preactivations:
      return {.scale = twist.gain, .offset = twist.offset - twist.gain * threshold_for(density)};
    case Kind::key:
      return {.scale = 1 / std::sqrt(channels),
              .offset = -threshold_for(density) * std::sqrt(2.0F) / channels};
    case Kind::value:
      return {.scale =
                  1 / std::sqrt(static_cast<float>(sizes.ffn)) / (twist.gain > 0 ? twist.gain : 1)};
    default: return {};
  }
}

/// Neighbours in a sum are `stride` apart.
Launch pair_step(Ref weights, const Sizes& sizes, i64 stride) {
  const i64 count = sizes.ffn * sizes.channels;
  return launch_over(count, "rwkv7/checks/opposite_pairs.cuh",
                     "hone::rwkv7_op::make_opposite_pairs", {{"TYPE", type_constant(sizes.type)}},
                     {weights, count, stride});
}

}  // namespace

float threshold_for(double chance) {
  double low = -8;
  double high = 8;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::sqrt(2.0)) / 2 > chance ? low : high) = middle;
  }
  return static_cast<float>(low);
}

Plan BaseOp::reference(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const auto count = static_cast<int>(declaration_.slots.size());
  const Ref expected{count};
  const Config constants = {{"TYPE", type_constant(sizes.type)},
                            {"STATE", type_constant(state_type(problem))}};
  Plan plan;
  const auto add = [&](const std::string& name, i64 threads,
                       std::vector<KernelArgument> arguments) {
    arguments.insert(arguments.end(), {sizes.rows(), sizes.tokens, sizes.channels, sizes.ffn});
    plan.add("reference", launch_over(threads, "rwkv7/checks/reference.cuh",
                                      "hone::rwkv7_reference::exact_" + name + "<>", constants,
                                      std::move(arguments)));
  };
  if (has(Kind::key)) {
    const Ref pre = plan.reserve("pre", sizes.rows() * sizes.ffn * size_of(DType::f64));
    add("cmix_mix", sizes.elements(), {expected, Ref{1}, Ref{2}, Ref{3}});
    add("cmix_up", 32 * sizes.rows() * sizes.ffn, {pre, expected, Ref{4}});
    add("cmix_end", sizes.elements(), {expected, pre, Ref{5}});
    return plan;
  }
  std::vector<KernelArgument> arguments = {expected};
  for (int index = 0; index < count; ++index) {
    if (declaration_.slots[index].kind != Kind::output) arguments.emplace_back(Ref{index});
  }
  add(has(Kind::wkv_state) ? "wkv" : declaration_.name, sizes.elements(), std::move(arguments));
  return plan;
}

std::vector<Check> BaseOp::checks(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const std::vector<Operand> all = operands(problem);
  const auto count = static_cast<int>(all.size());
  std::vector<Check> checks;
  for (const Twist& twist : kTwists) {
    if (twist.cancels && !has(Kind::value)) continue;
    Check& check = checks.emplace_back(Check{.name = twist.name, .reference = reference(problem)});
    for (int index = 0; index < count; ++index) {
      const Operand& operand = all[index];
      const Kind kind = declaration_.slots[index].kind;
      if (operand.role != Role::out) {
        const i64 seed =
            i64{count} * std::ssize(checks) + (kind == Kind::half_unit ? index - 1 : index);
        check.fill.add("fill", fill_step({index}, operand.type, operand.elements(),
                                         test_values(kind, sizes, twist, has(Kind::key)), seed));
        if (twist.cancels && (kind == Kind::key || kind == Kind::value))
          check.fill.add("fill", pair_step({index}, sizes, kind == Kind::key ? 1 : sizes.channels));
      }
      if (!operand.is_written()) continue;
      add_rms_score(
          check.measure, {index}, operand.type, Ref{count} + check.expected_bytes,
          operand.elements(),
          operand.type == DType::f32 ? declaration_.allowed_f32_error : declaration_.allowed_error,
          {count + 1});
      check.expected_bytes += operand.elements() * size_of(DType::f64);
    }
  }
  return checks;
}

}  // namespace hone::rwkv7_op
