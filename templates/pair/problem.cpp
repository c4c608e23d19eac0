#include "templates/pair/problem.hpp"

namespace hone::pair_op {
namespace {

int number(const Problem& problem, std::string_view field) {
  return static_cast<int>(problem[field]);
}

bool says_yes(const Problem& problem, std::string_view field) {
  return problem.choice(field) == "yes";
}

DType half_of(const Problem& problem) {
  if (problem.choice("precision") != "auto") return problem.type("precision");
  return problem.type("dtype") == DType::f16 ? DType::f16 : DType::bf16;
}

int parts_of(const Problem& problem) {
  return problem.choice("precision") == "auto" && problem.type("dtype") == DType::f32 ? 2 : 1;
}

Layer layer_of(const Problem& problem, i64 pairs, int heads, int head_width, int width,
               Activation activation) {
  return {.pairs = pairs,
          .dim = number(problem, "dim"),
          .hidden = heads * head_width,
          .head_width = head_width,
          .width = width,
          .activation = activation,
          .type = problem.type("dtype"),
          .half = half_of(problem),
          .weight_type = problem.type("weights"),
          .norm_type = problem.type("norms"),
          .mask_type = problem.type("mask"),
          .is_biased = says_yes(problem, "biased"),
          .is_residual = says_yes(problem, "residual"),
          .parts = parts_of(problem)};
}

}  // namespace

Attention Attention::of(const Problem& problem) {
  return {.batch = problem["batch"],
          .n = number(problem, "n"),
          .heads = number(problem, "heads"),
          .queries = number(problem, "queries"),
          .keys = number(problem, "keys"),
          .width = number(problem, "width"),
          .half = half_of(problem),
          .out_type = problem.type("dtype"),
          .bias_type = problem.type("bias"),
          .mask_type = problem.type("mask"),
          .is_masked = says_yes(problem, "masked"),
          .parts = parts_of(problem)};
}

Layer Layer::of_transition(const Problem& problem) {
  return layer_of(problem, problem["rows"], number(problem, "hidden") / kLaneChannels,
                  kLaneChannels, kLaneChannels,
                  problem.choice("activation") == "relu" ? Activation::relu : Activation::swiglu);
}

int Layer::epsilon_operand() const {
  const Ref last = activation == Activation::gate ? bias_of(AttentionLinear::to_out)
                                                  : bias_of(TransitionLinear::down);
  return last.operand + 1;
}

Update Update::of(const Problem& problem) {
  const int n = number(problem, "n");
  const int heads = number(problem, "heads");
  const int width = number(problem, "width");
  const Layer layer = layer_of(problem, problem["batch"] * n * n, heads, width, padded_width(width),
                               Activation::gate);
  const DType between = layer.parts == 1 ? layer.half : DType::f32;
  return {.layer = layer,
          .attention = {.batch = problem["batch"],
                        .n = n,
                        .heads = heads,
                        .queries = n,
                        .keys = n,
                        .width = layer.width,
                        .half = layer.half,
                        .out_type = between,
                        .bias_type = between,
                        .mask_type = layer.mask_type,
                        .is_masked = says_yes(problem, "masked"),
                        .parts = layer.parts,
                        .is_in_layer = true},
          .is_ending = problem.choice("node") == "ending",
          .transposes_bias = says_yes(problem, "transpose_bias"),
          .workspace_limit = problem["workspace"]};
}

}  // namespace hone::pair_op
