#include "templates/rwkv7/base_op.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr i64 kMaxRows = 1 << 30;
constexpr i64 kMaxElements = i64{1} << 33;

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

}  // namespace hone::rwkv7_op
