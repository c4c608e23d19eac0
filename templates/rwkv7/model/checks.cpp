#include "templates/rwkv7/model/checks.hpp"

#include <cmath>

#include "templates/rwkv7/checks.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Ref kExpected{6};
constexpr Ref kScore{7};

/// The typical model has plain norms, and the problem's density: its second norm's small bias meets
/// a large offset in the key. In the hard one every vector is random.
RandomValues weight_values(const Pass& pass, const Placement& tensor, bool is_typical) {
  constexpr float kBias = 1.0F / 16;
  const auto is = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
  const auto has = [&](std::string_view part) {
    return tensor.name.find(part) != std::string::npos;
  };
  const float spread = is_typical ? 0 : 0.3F;
  if (is("emb.weight")) return {};
  if (is("1") || is("2")) return {.scale = 1 / std::sqrt(static_cast<float>(tensor.rows))};
  const auto depth = static_cast<float>(tensor.columns);
  if (is("ffn.key.weight") && is_typical)
    return {.scale = 1 / std::sqrt(depth),
            .offset = -threshold_for(pass.sequences.density) / kBias / depth};
  if (!has("ln") && is(".weight")) return {.scale = 1 / std::sqrt(depth)};
  if (is(".weight") || is("k_k") || is("k_a")) return {.scale = spread, .offset = 1};
  if (is(".bias")) return {.scale = spread, .offset = is("ln2.bias") ? kBias : 0};
  if (has(".x_")) return {Distribution::uniform, is("ffn.x_k") && is_typical ? 0.0F : 1};
  if (is("r_k")) return {.scale = 0.1F};
  return {.scale = is_typical ? 1.0F : 2, .offset = is("w0") ? -2.0F : 0};
}

Plan fill_plan(const Pass& pass, bool is_typical) {
  const i64 bytes = size_of(pass.type());
  i64 seed = is_typical ? 0 : 1 << 20;
  Plan plan;
  plan.add("fill", fill_step(kTokens, DType::i64, pass.rows,
                             {Distribution::uniform,
                              0.999F * static_cast<float>(pass.weights.sizes.vocabulary)},
                             ++seed));
  plan.add("fill", fill_step(kStates, pass.state_type, pass.slots * pass.slot_size(), {}, ++seed));
  plan.add("fill", clear_step(kWeights, pass.weights.size() * bytes / 4));
  for (const Placement& tensor : pass.weights.placements()) {
    const i64 span =
        (tensor.rows - 1) * tensor.row_stride + (tensor.columns - 1) * tensor.column_stride + 1;
    plan.add("fill", fill_step(kWeights + tensor.offset * bytes, pass.type(), span,
                               weight_values(pass, tensor, is_typical), ++seed));
  }
  return plan;
}

template <class Value>
std::function<std::string()> integers(i64 count, Value value) {
  return [=] {
    std::vector<int> values(count);
    for (i64 index = 0; index < count; ++index) values[index] = static_cast<int>(value(index));
    return std::string(reinterpret_cast<const char*>(values.data()), count * sizeof(int));
  };
}

}  // namespace

std::vector<Check> model_checks(const Pass& pass) {
  const i64 batch = pass.sequences.batch;
  const i64 logits = pass.logit_rows() * pass.weights.sizes.vocabulary;
  const i64 states = pass.slots * pass.slot_size();
  // 32 units in the last place of a value near 1. A state's elements are products of two of those.
  const bool is_coarse = pass.type() == DType::bf16 || pass.state_type == DType::bf16;
  const float tolerance = is_coarse ? 0x1p-2F : 0x1p-5F;
  Plan measure;
  measure.add("measure", compare_step(kLogits, DType::f32, kExpected, logits,
                                      {tolerance, tolerance}, kScore, DType::f64));
  measure.add("measure",
              compare_step(kStates, pass.state_type, kExpected + logits * size_of(DType::f64),
                           states, {4 * tolerance, 4 * tolerance}, kScore, DType::f64));
  // The first sequences are the short ones, and the slots go backwards.
  const auto start = [tokens = pass.sequences.tokens, missing = pass.sequences.rows() - pass.rows](
                         i64 number) { return number * tokens - std::min(number, missing); };
  const auto slot = [slots = pass.slots](i64 number) { return slots - 1 - number; };
  const Plan reference = exact_model_plan(pass, kExpected);
  std::vector<Check> checks;
  for (const bool is_typical : {true, false}) {
    checks.push_back(
        {is_typical ? "typical weights" : "random vectors",
         fill_plan(pass, is_typical),
         reference,
         (logits + states) * size_of(DType::f64),
         measure,
         {{kStarts.operand, integers(batch, start)}, {kSlots.operand, integers(batch, slot)}}});
  }
  return checks;
}

}  // namespace hone::rwkv7_op
