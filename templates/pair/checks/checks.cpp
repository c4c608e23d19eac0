#include "templates/pair/checks/checks.hpp"

#include <cmath>
#include <limits>

#include "hone/op/steps.hpp"
#include "templates/pair/checks/unfused.hpp"

namespace hone::pair_op {
namespace {

using Reference = std::function<Plan(Arithmetic, Ref result)>;

enum class Axis { first, last };

/// Puts one check together. Its `expected` has the exact result, and then the rounded one.
class CheckMaker {
 public:
  CheckMaker(const Problem& problem, const char* name, const Reference& reference)
      : operands_(problem.op().operands(problem)), check_{name} {
    const i64 count = operands_[0].elements();
    const Ref exact{static_cast<int>(operands_.size())};
    const Ref rounded = exact + round_up(count * size_of(DType::f32), Plan::kWorkspaceAlignment);
    check_.expected_bytes = 2 * rounded.offset;

    std::vector<Ref> same;
    for (int operand = 0; operand <= exact.operand; ++operand) same.push_back({operand});
    const Plan first = reference(Arithmetic::exact, exact);
    const Ref workspace = check_.reference.reserve_for(first);
    check_.reference.append_in(workspace, first, same);
    check_.reference.append_in(workspace, reference(Arithmetic::rounded, rounded), same);
    add_measure(exact, rounded, count);
  }

  Check take() { return std::move(check_); }

  void fill(Ref array, const RandomValues& values) {
    const Operand& operand = operands_[array.operand];
    check_.fill.add("fill", fill_step(array, operand.type, operand.elements(), values, seed()));
  }

  /// Sets each run of `length` elements to `value`, with this chance.
  void blot(Ref array, i64 length, float chance, float value) {
    const Operand& operand = operands_[array.operand];
    check_.fill.add("fill",
                    launch_over(operand.elements(), "pair/checks/inputs.cuh",
                                "hone::pair_op::blot_runs", {{"TYPE", type_constant(operand.type)}},
                                {array, operand.elements(), length, chance, value, seed()}));
  }

  /// Gives each index along the first or the last axis a size, raised to `power`. Calls with the
  /// same `group` use the same sizes.
  void resize(Ref array, Axis axis, int power, i64 group) {
    const Operand& operand = operands_[array.operand];
    const i64 channels = axis == Axis::first ? operand.extents.front() : operand.extents.back();
    const i64 length = axis == Axis::first ? operand.elements() / channels : 1;
    check_.fill.add(
        "fill",
        launch_over(operand.elements(), "pair/checks/inputs.cuh", "hone::pair_op::resize_channels",
                    {{"TYPE", type_constant(operand.type)}},
                    {array, operand.elements(), length, channels, power, group}));
  }

  /// Of a linear layer or the norm.
  void resize_outputs(Ref weight, int power, i64 group) {
    for (const Ref array : {weight, Ref{weight.operand + 1}})
      resize(array, Axis::first, power, group);
  }

  /// The outputs of one layer get sizes of their own, which its `readers` undo.
  void resize_between(Ref weight, const std::vector<Ref>& readers) {
    resize_outputs(weight, 1, weight.operand);
    for (const Ref reader : readers) resize(reader, Axis::last, -1, weight.operand);
  }

  /// The last layer's bias would hide what gets through.
  void shut_gates(Ref gate_bias, Ref last_bias) {
    fill(gate_bias, {.offset = -40});
    fill(last_bias, {.scale = 0});
  }

  void fill_mask(Ref mask, float chance) { fill(mask, {Distribution::bernoulli, 1, 0, chance}); }

  /// With weights of the usual scale.
  void fill_layer(const Layer& layer, RandomValues x) {
    // The largest draw is 5e6 times the scale, and must stay finite.
    if (x.distribution == Distribution::cauchy && layer.type == DType::f16) x.scale = 0.01F;
    // bf16 could not tell the values apart.
    if (layer.type == DType::bf16) x.offset /= 16;
    fill(kX, x);
    fill(kNormWeight, {.scale = 0.2F, .offset = 1});
    fill(kNormBias, {.scale = 0.2F});
    for (int weight = kFirstLinear; weight < layer.epsilon_operand(); weight += 2) {
      fill_weight({weight}, 1);
      fill({weight + 1}, {.scale = 0.5F});
    }
  }

  void fill_weight(Ref weight, float gain) {
    const auto inputs = static_cast<float>(operands_[weight.operand].extents.back());
    fill(weight, {.scale = gain / std::sqrt(inputs)});
  }

 private:
  i64 seed() const { return std::ssize(check_.fill.steps()); }

  void add_measure(Ref exact, Ref rounded, i64 count) {
    constexpr i64 kRunLength = 8192;
    constexpr double kLocally = 4;
    // Two results that are equally good still differ by chance, and more so if they are small.
    const double overall = 1.02 + 8 / std::sqrt(static_cast<double>(count));
    const i64 runs = std::max<i64>(count / kRunLength, 1);
    Plan& plan = check_.measure;
    const Ref sums = plan.reserve("errors", runs * 2 * size_of(DType::f64));
    const Config constants = {{"TYPE", type_constant(operands_[0].type)}};
    const char* file = "pair/checks/judge.cuh";
    plan.add("measure", launch_over(32 * runs, file, "hone::pair_op::sum_run_errors", constants,
                                    {sums, runs, Ref{0}, exact, rounded, count}));
    plan.add("measure", launch_over(32, file, "hone::pair_op::score_run_errors", constants,
                                    {Ref{exact.operand + 1}, sums, runs, overall, kLocally}));
  }

  std::vector<Operand> operands_;
  Check check_;
};

struct LayerInput {
  const char* name;
  RandomValues x;
  float mask_chance;
  float gain = 1;  ///< Of the weights that make the logits, or the gate.
};

constexpr LayerInput kNormal{"normal", {}, 0.9F};
constexpr LayerInput kCauchy{"cauchy, half masked", {Distribution::cauchy}, 0.5F};
constexpr LayerInput kOffset{"far from zero, mostly masked", {.offset = 1000}, 0.1F};

// These would not fit fp16, under any one scale for each array.
constexpr LayerInput kUneven{"channels of very different sizes", {}, 0.9F};
constexpr LayerInput kShut{"nearly shut gates", {}, 0.9F};

bool has_fp32s_range(const Layer& layer) {
  return layer.parts > 1 && layer.weight_type != DType::f16 && layer.norm_type != DType::f16;
}

}  // namespace

std::vector<Check> attention_checks(const Problem& problem) {
  const Attention attention = Attention::of(problem);
  const auto make = [&](const char* name, float spread, float mask_chance) {
    CheckMaker maker(problem, name, std::bind_front(unfused_attention, attention));
    maker.fill(core::kQ, {.scale = spread});
    maker.fill(core::kK, {.scale = spread});
    maker.fill(core::kV, {});
    maker.fill(core::kBias, {.scale = spread});
    maker.fill_mask(core::kMask, mask_chance);
    return maker;
  };
  CheckMaker shut = make("a bias of -1e9 or -inf, and rows that are wholly masked", 1, 0.5F);
  for (const float low : {-1e9F, -std::numeric_limits<float>::infinity()}) {
    shut.blot(core::kBias, 1, 0.2F, low);
    shut.blot(core::kBias, attention.keys / 2 + 1, 0.15F, low);
  }
  shut.blot(core::kMask, attention.keys, 0.3F, 0);
  std::vector<Check> checks = {make("normal", 1, 0.9F).take(),
                               make("logits in the tens", 4, 0.5F).take(),
                               make("logits in the thousands", 32, 0.9F).take(), shut.take()};
  if (attention.parts > 1) {
    CheckMaker uneven = make(kUneven.name, 1, 0.9F);
    uneven.resize(core::kQ, Axis::last, 1, 0);
    uneven.resize(core::kK, Axis::last, -1, 0);
    checks.push_back(uneven.take());
  }
  return checks;
}

std::vector<Check> update_checks(const Problem& problem) {
  using enum AttentionLinear;
  const Update update = Update::of(problem);
  std::vector<Check> checks;
  const auto make = [&](const LayerInput& input) {
    CheckMaker maker(problem, input.name, std::bind_front(unfused_update, update));
    maker.fill_layer(update.layer, input.x);
    for (const auto linear : {pair_bias, query, key})
      maker.fill_weight(weight_of(linear), input.gain);
    maker.fill_mask(kMask, input.mask_chance);
    // Whole rows for the starting node. The first check is timed, and so stays typical.
    if (!checks.empty()) maker.blot(kMask, update.attention.n, 0.1F, 0);
    return maker;
  };
  for (const LayerInput& input : {kNormal,
                                  kCauchy,
                                  kOffset,
                                  {"logits in the tens", {}, 0.9F, 3},
                                  {"logits in the thousands", {}, 0.9F, 32}})
    checks.push_back(make(input).take());
  if (!has_fp32s_range(update.layer)) return checks;

  CheckMaker uneven = make(kUneven);
  uneven.resize_between(kNormWeight, {weight_of(pair_bias), weight_of(query), weight_of(key),
                                      weight_of(value), weight_of(gate)});
  uneven.resize_between(weight_of(value), {weight_of(to_out)});
  uneven.resize_outputs(weight_of(query), 1, 0);
  uneven.resize_outputs(weight_of(key), -1, 0);
  checks.push_back(uneven.take());
  if (update.layer.is_biased) {
    CheckMaker shut = make(kShut);
    shut.shut_gates(bias_of(gate), bias_of(to_out));
    checks.push_back(shut.take());
  }
  return checks;
}

std::vector<Check> transition_checks(const Problem& problem) {
  using enum TransitionLinear;
  const Layer layer = Layer::of_transition(problem);
  const auto make = [&](const LayerInput& input) {
    CheckMaker maker(problem, input.name, std::bind_front(unfused_transition, layer));
    maker.fill_layer(layer, input.x);
    maker.fill_weight(weight_of(gate), input.gain);
    maker.fill_mask(kMask, input.mask_chance);
    return maker;
  };
  std::vector<Check> checks;
  for (const LayerInput& input : {kNormal, kCauchy, kOffset, {"steep gates", {}, 1, 50}})
    checks.push_back(make(input).take());
  if (!has_fp32s_range(layer)) return checks;

  CheckMaker uneven = make(kUneven);
  uneven.resize_between(kNormWeight, {weight_of(gate), weight_of(up)});
  uneven.resize_between(weight_of(up), {weight_of(down)});
  checks.push_back(uneven.take());
  if (layer.is_biased && layer.activation == Activation::swiglu) {
    CheckMaker shut = make(kShut);
    shut.shut_gates(bias_of(gate), bias_of(down));
    checks.push_back(shut.take());
  }
  return checks;
}

}  // namespace hone::pair_op
