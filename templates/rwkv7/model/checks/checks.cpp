#include "templates/rwkv7/model/checks/checks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "templates/rwkv7/checks/checks.hpp"
#include "templates/rwkv7/model/checks/reference.hpp"
#include "templates/rwkv7/model/loading/headroom.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Ref kExpected{6};
constexpr Ref kScore{7};

enum class Weights { typical, random_vectors, overflowing };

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

/// Takes r, g, the low-rank values, the pre-activations and all that follows from them beyond fp16.
/// Small weights bring what they add to the residual stream back near its size, so that no part
/// hides the others. The state keeps its usual size, since it may be fp16.
RandomValues overflowing_values(const Pass& pass, const Placement& tensor) {
  constexpr float kLarge = 0x1p16F;
  // Six of these still fit fp16.
  constexpr float kLargestScale = 0x1p13F;
  const auto is = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
  const bool is_last = tensor.offset >= pass.weights.start_of(pass.weights.sizes.layers - 1);
  float gain = 1;
  if (is("ln0.weight") || is("ln0.bias")) gain = 2 * kLargestScale;
  if (is("receptance.weight") || is("a1") || is("v1") || is("ffn.key.weight") ||
      (is_last && is("g2")))
    gain = kLarge;
  if (is("a2") || is("v2") || is("ffn.value.weight") || (is_last && is("output.weight")))
    gain = 1 / kLarge;
  RandomValues values = weight_values(pass, tensor, false);
  values.scale = std::min(values.scale * gain, kLargestScale);
  values.offset *= gain;
  return values;
}

/// Those that are not all zeros. Overflow is slow to mend, and two layers are enough to show it.
std::vector<i64> live_layers(const Pass& pass, Weights kind) {
  std::vector<i64> layers(pass.weights.sizes.layers);
  std::iota(layers.begin(), layers.end(), 0);
  if (kind == Weights::overflowing && layers.size() > 2) return {layers.front(), layers.back()};
  return layers;
}

Plan fill_plan(const Pass& pass, Weights kind) {
  const WeightLayout& layout = pass.weights;
  const bool overflows = kind == Weights::overflowing;
  const i64 bytes = size_of(pass.type());
  i64 seed = static_cast<i64>(kind) << 20;
  Plan plan;
  plan.add("fill",
           fill_step(kTokens, DType::i64, pass.rows,
                     {Distribution::uniform, 0.999F * static_cast<float>(layout.sizes.vocabulary)},
                     ++seed));
  // In a run of one token, what each step adds to the state nearly cancels what it removes.
  if (kind == Weights::random_vectors && pass.sequences.tokens > 1)
    plan.add("fill", clear_step(kTokens + pass.rows / 2 * size_of(DType::i64),
                                (pass.rows - pass.rows / 2) * 2));
  plan.add("fill", fill_step(kStates, pass.state_type, pass.slots * pass.slot_size(),
                             {.scale = overflows ? 0.0F : 1}, ++seed));
  plan.add("fill", clear_step(kWeights, layout.size() * bytes / 4));
  for (const Placement& tensor : layout.placements()) {
    if (overflows && tensor.offset >= layout.start_of(1) &&
        tensor.offset < layout.start_of(layout.sizes.layers - 1))
      continue;
    const i64 span =
        (tensor.rows - 1) * tensor.row_stride + (tensor.columns - 1) * tensor.column_stride + 1;
    plan.add("fill", fill_step(kWeights + tensor.offset * bytes, pass.type(), span,
                               overflows ? overflowing_values(pass, tensor)
                                         : weight_values(pass, tensor, kind == Weights::typical),
                               ++seed));
  }
  // Exponents change no result, so a low limit tests them all on values of the usual size.
  constexpr float kLowLimit = 4;
  if (kind != Weights::typical)
    plan.append(headroom_plan(layout, pass.type(), Ref{0}, overflows ? kF16Headroom : kLowLimit),
                {kWeights});
  return plan;
}

Plan measure_plan(const Pass& pass, const Expected& expected) {
  // 32 units in the last place of a value near 1. A state's elements are products of two of those.
  const bool is_coarse = pass.type() == DType::bf16 || pass.state_type == DType::bf16;
  const double least = is_coarse ? 0x1p-2 : 0x1p-5;
  Plan plan;
  const Ref errors = plan.reserve("errors", Expected::kErrorsBytes);
  const auto add = [&](const char* tally, Ref actual, Ref exact, i64 count, Ref plain,
                       double allowed) {
    plan.add("measure", clear_step(errors, Expected::kErrorsBytes / 4));
    plan.add("measure", plain_step(pass, tally, count, {errors, actual, exact, count}));
    plan.add("measure",
             plain_step(pass, "score_against_plain", 1, {kScore, errors, plain, allowed}));
  };
  add("tally_logits", kLogits, expected.logits, expected.logit_count, expected.plain_logit_errors,
      least);
  add("tally_states", kStates, expected.states, expected.state_count, expected.plain_state_errors,
      4 * least);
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
  const Expected expected(pass, kExpected);
  // The first sequences are the short ones, and the slots go backwards.
  const auto start = [tokens = pass.sequences.tokens, missing = pass.sequences.rows() - pass.rows](
                         i64 number) { return number * tokens - std::min(number, missing); };
  // What a server's ragged pass mostly is, and so what is timed: all decode but one prompt.
  const auto served_start = [](i64 number) { return number; };
  const auto slot = [slots = pass.slots](i64 number) { return slots - 1 - number; };
  std::vector<Check> checks;
  for (const auto& [kind, name] : {std::pair{Weights::typical, "typical weights"},
                                   {Weights::random_vectors, "random vectors"},
                                   {Weights::overflowing, "activations beyond fp16"}}) {
    const bool is_served = kind == Weights::typical && pass.is_ragged();
    checks.push_back(
        {name,
         fill_plan(pass, kind),
         reference_plan(pass, live_layers(pass, kind), expected),
         expected.bytes(),
         measure_plan(pass, expected),
         {{kStarts.operand, is_served ? integers(batch, served_start) : integers(batch, start)},
          {kSlots.operand, integers(batch, slot)}}});
  }
  return checks;
}

}  // namespace hone::rwkv7_op
