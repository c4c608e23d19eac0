#include "templates/rwkv7/base_op.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr i64 kMaxRows = 1 << 30;
constexpr i64 kMaxElements = i64{1} << 33;

/// Times the rounding of fp32, which is 2.6e-8. Its errors add up from token to token.
constexpr double kAllowedStateError = 256;

struct Twist {
  const char* name;
  float gain = 1;
  float offset = 0;
  bool is_typical = false;
};

constexpr Twist kTwists[] = {{"typical input", 1, 0, true}, {"large values", 300},
                             {"tiny values", 0x1p-10F},     {"negative values", 1, -8},
                             {"positive values", 1, 8},     {"zeros", 0}};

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

std::vector<i64> extents_of(Kind kind, const Sizes& sizes) {
  switch (kind) {
    case Kind::vector:
    case Kind::mix_weights: return {sizes.channels};
    case Kind::shift_state: return {sizes.batch, sizes.channels};
    case Kind::wkv_state: return {sizes.batch, sizes.channels / kHead, kHead, kHead};
    case Kind::activations:
    case Kind::preactivations: return {sizes.batch, sizes.tokens, sizes.ffn};
    case Kind::key:
    case Kind::value: return {sizes.ffn, sizes.channels};
    default: return {sizes.batch, sizes.tokens, sizes.channels};
  }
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

BaseOp::BaseOp(Signature signature, std::vector<Field> fields, std::vector<Suite> suites)
    : Op("rwkv7." + signature.name, signature.summary, std::move(fields), std::move(suites)),
      signature_(std::move(signature)) {}

std::vector<Field> BaseOp::fields_with(i64 channel_multiple, bool has_product,
                                       std::vector<Field> own) {
  const i64 most_channels = channel_multiple > 1 ? 1 << 20 : kMaxRows;
  std::vector<Field> fields = {
      {.name = "batch", .description = "sequences", .max = kMaxRows, .default_value = 1},
      {.name = "tokens", .description = "in each sequence", .max = kMaxRows, .default_value = 1},
      {.name = "channels",
       .description = "C",
       .min = channel_multiple,
       .max = most_channels,
       .multiple_of = channel_multiple},
      {.name = "ffn",
       .description = "F",
       .min = has_product ? 8 : 1,
       .max = 4 * most_channels,
       .multiple_of = has_product ? 8 : 1,
       .default_field = "channels",
       .default_factor = 4,
       .is_ignored = !has_product},
      Sizes::density_field(!has_product),
      Field::choice("dtype", "of the operands", {"f16", "bf16"})};
  fields.insert(fields.end(), own.begin(), own.end());
  return fields;
}

void BaseOp::validate(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const i64 widest = has(Kind::value) ? std::max(sizes.channels, sizes.ffn) : sizes.channels;
  if (sizes.rows() > kMaxRows || widest > kMaxElements / sizes.rows()) {
    reject("{}: {} by {} rows of {} are over 2^30 rows or 2^33 elements. Split the batch", name(),
           sizes.batch, sizes.tokens, widest);
  }
}

bool BaseOp::has(Kind kind) const {
  return std::any_of(signature_.slots.begin(), signature_.slots.end(),
                     [&](const Slot& slot) { return slot.kind == kind; });
}

DType BaseOp::state_type(const Problem& problem) const {
  return has(Kind::wkv_state) && problem.choice("state") == "half" ? Sizes::of(problem).type
                                                                   : DType::f32;
}

std::vector<Operand> BaseOp::operands(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  std::vector<Operand> all;
  for (const auto& [name, kind, optional] : signature_.slots) {
    const bool is_state = kind == Kind::shift_state || kind == Kind::wkv_state;
    all.push_back({name,
                   kind == Kind::output ? Role::out
                   : is_state           ? Role::inout
                                        : Role::in,
                   kind == Kind::wkv_state ? state_type(problem) : sizes.type,
                   extents_of(kind, sizes), alignment(problem), optional});
  }
  return all;
}

std::vector<KernelArgument> BaseOp::operand_refs() const {
  std::vector<KernelArgument> refs;
  refs.reserve(signature_.slots.size());
  for (int index = 0; index < std::ssize(signature_.slots); ++index) refs.emplace_back(Ref{index});
  return refs;
}

std::vector<StageCost> BaseOp::cost(const Problem& problem) const {
  i64 bytes = 0;
  for (const Operand& operand : operands(problem)) {
    if (!operand.optional) bytes += operand.bytes() * (operand.role == Role::inout ? 2 : 1);
  }
  return {{"all", static_cast<double>(bytes)}};
}

Plan BaseOp::reference(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const auto count = static_cast<int>(signature_.slots.size());
  const Ref expected{count};
  const Config constants = {{"TYPE", type_constant(sizes.type)},
                            {"STATE", type_constant(state_type(problem))}};
  Plan plan;
  const auto add = [&](const std::string& name, i64 threads,
                       std::vector<KernelArgument> arguments) {
    arguments.insert(arguments.end(), {sizes.rows(), sizes.tokens, sizes.channels, sizes.ffn});
    plan.add("reference",
             launch_over(threads, "rwkv7/reference.cuh", "hone::rwkv7_reference::exact_" + name,
                         constants, std::move(arguments)));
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
    if (signature_.slots[index].kind != Kind::output) arguments.emplace_back(Ref{index});
  }
  add(signature_.name, sizes.elements(), std::move(arguments));
  return plan;
}

std::vector<Check> BaseOp::checks(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const std::vector<Operand> all = operands(problem);
  const auto count = static_cast<int>(all.size());
  std::vector<Check> checks;
  for (const Twist& twist : kTwists) {
    Check& check = checks.emplace_back(Check{.name = twist.name, .reference = reference(problem)});
    for (int index = 0; index < count; ++index) {
      const Operand& operand = all[index];
      const Kind kind = signature_.slots[index].kind;
      if (operand.role != Role::out) {
        const i64 seed =
            i64{count} * std::ssize(checks) + (kind == Kind::half_unit ? index - 1 : index);
        check.fill.add("fill", fill_step({index}, operand.type, operand.elements(),
                                         test_values(kind, sizes, twist, has(Kind::key)), seed));
      }
      if (!operand.is_written()) continue;
      add_rms_score(check.measure, {index}, operand.type, Ref{count} + check.expected_bytes,
                    operand.elements(),
                    operand.type == DType::f32 ? kAllowedStateError : signature_.allowed_error,
                    {count + 1});
      check.expected_bytes += operand.elements() * size_of(DType::f64);
    }
  }
  return checks;
}

}  // namespace hone::rwkv7_op
