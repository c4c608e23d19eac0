#include "templates/rwkv7/base_op.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr i64 kMaxRows = 1 << 30;
constexpr i64 kMaxElements = i64{1} << 33;

std::vector<Expression> extents_of(Kind kind) {
  switch (kind) {
    case Kind::vector:
    case Kind::mix_weights: return {"channels"};
    case Kind::shift_state: return {"batch", "channels"};
    case Kind::wkv_state: return {"batch", "channels / 64", kHead, kHead};
    case Kind::activations:
    case Kind::preactivations: return {"batch", "tokens", "ffn"};
    case Kind::key:
    case Kind::value: return {"ffn", "channels"};
    default: return {"batch", "tokens", "channels"};
  }
}

bool is_state(const Slot& slot) {
  return slot.kind == Kind::shift_state || slot.kind == Kind::wkv_state;
}

bool infer_alignment(const ArrayView& array, Config& fields) {
  if (array.is_contiguous() && array.address % 16 != 0) fields["alignment"] = "element";
  return array.is_contiguous();
}

}  // namespace

BaseOp::BaseOp(Declaration declaration, std::vector<Field> fields, std::vector<Suite> suites)
    : Op("rwkv7." + declaration.name, declaration.summary, std::move(fields), std::move(suites)),
      declaration_(std::move(declaration)) {
  const std::vector<Slot>& slots = declaration_.slots;
  const bool needs_state =
      std::ranges::any_of(slots, [](const Slot& slot) { return is_state(slot) && !slot.optional; });
  const bool takes_any_alignment =
      std::ranges::count(this->fields(), "alignment", &Field::name) > 0;
  Signature signature{.samples = "batch"};
  for (const Slot& slot : slots) {
    OperandSpec& spec = signature.operands.emplace_back(OperandSpec{
        .name = slot.name,
        .role = slot.kind == Kind::output ? Role::out
                : is_state(slot)          ? Role::inout
                                          : Role::in,
        .type = slot.kind == Kind::wkv_state ? "state == 'half' ? dtype : 'f32'" : "dtype",
        .extents = extents_of(slot.kind),
        .alignment = takes_any_alignment ? "alignment == 'vector' ? 16 : 1" : "16",
        .optional = slot.optional,
        .infer = takes_any_alignment ? infer_alignment : nullptr});
    if (spec.extents.size() == 1) spec.fit = Fit::flat;
    // Only a state needs to tell sequences from tokens, and only weights need a row's length.
    if (spec.extents.size() == 3 && !needs_state && !slot.optional)
      spec.leading = slots.size() == 2 ? 3 : 2;
  }
  if (has(Kind::value)) signature.options = {"density"};
  declare(std::move(signature));
}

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
  return std::any_of(declaration_.slots.begin(), declaration_.slots.end(),
                     [&](const Slot& slot) { return slot.kind == kind; });
}

DType BaseOp::state_type(const Problem& problem) const {
  return has(Kind::wkv_state) ? operands(problem).back().type : DType::f32;
}

std::vector<KernelArgument> BaseOp::operand_refs() const {
  std::vector<KernelArgument> refs;
  refs.reserve(declaration_.slots.size());
  for (int index = 0; index < std::ssize(declaration_.slots); ++index)
    refs.emplace_back(Ref{index});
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
