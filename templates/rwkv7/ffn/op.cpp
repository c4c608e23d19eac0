#include "templates/rwkv7/ffn/op.hpp"

#include <fmt/format.h>

#include "core/config.hpp"
#include "templates/rwkv7/pointwise/op.hpp"

namespace hone::rwkv7_op {
namespace {

/// Sets the up projection's parameters apart from the down projection's.
constexpr std::string_view kUp = "UP_";

std::vector<Suite> product_suites() {
  Suite standard{"standard", {}};
  for (int rows = 1; rows <= 64; rows *= 2)
    standard.shapes.push_back(fmt::format("batch={},channels=4096", rows));
  return {standard, {"small", {"batch=2,channels=128"}}};
}

Config with_up(Config config, const Config& up) {
  for (const auto& [name, value] : up) config[fmt::format("{}{}", kUp, name)] = value;
  return config;
}

Config up_part(const Config& config) {
  Config up;
  for (const auto& [name, value] : config) {
    if (name.starts_with(kUp)) up[name.substr(kUp.size())] = value;
  }
  return up;
}

Space with_up(Space space, const Space& up) {
  const auto of_up_part = [](const std::function<bool(const Config&)>& holds) {
    return [holds](const Config& config) { return !holds || holds(up_part(config)); };
  };
  for (Parameter parameter : up.parameters) {
    parameter.name.insert(0, kUp);
    parameter.stage = "up";
    parameter.matters = of_up_part(parameter.matters);
    space.parameters.push_back(std::move(parameter));
  }
  for (const auto& [description, holds] : up.constraints)
    space.constraints.push_back({"in the up projection, " + description, of_up_part(holds)});
  return space;
}

Plan cmix_plan(const Sizes& sizes, const Projection& up, const Projection& down,
               const Config& config) {
  constexpr Ref kOutput{0}, kX{1}, kState{2}, kMixWeights{3}, kKey{4}, kValues{5};
  PointwiseKernel mix = cmix_mix_kernel();
  if (up.input_type == DType::f32) mix.name = "wide_mix";
  Plan plan;
  const Ref mixed = plan.reserve("mixed", sizes.elements() * size_of(up.input_type));
  const Ref pre = plan.reserve("pre", sizes.rows() * sizes.ffn * size_of(up.output_type));
  plan.add("mix", PointwiseOp::default_launch(mix, sizes, {mixed, kX, kState, kMixWeights}));
  plan.append(up.plan(up_part(config)), {pre, mixed, kKey});
  plan.append(down.plan(config), {kOutput, pre, kValues});
  return plan;
}

Projection up_of(const Problem& problem) { return Projection::up(Sizes::of(problem), DType::f32); }

}  // namespace

ProductOp::ProductOp(const Declaration& declaration)
    : BaseOp(declaration, fields_with(kHead, true), product_suites()) {}

Projection ProductOp::down(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  return Projection::down(sizes, has(Kind::key) ? DType::f32 : sizes.type, !has(Kind::activations));
}

Space ProductOp::space(const Problem& problem, const DeviceInfo& device) const {
  const Space space = down(problem).space(device);
  return has(Kind::key) ? with_up(space, up_of(problem).space(device)) : space;
}

Config ProductOp::default_config(const Problem& problem, const DeviceInfo& device) const {
  const Config config = down(problem).default_config(device);
  return has(Kind::key) ? with_up(config, up_of(problem).default_config(device)) : config;
}

Plan ProductOp::plan(const Problem& problem, const Config& config,
                     const DeviceInfo& /*device*/) const {
  if (!has(Kind::key)) return down(problem).plan(config);
  return cmix_plan(Sizes::of(problem), up_of(problem), down(problem), config);
}

std::vector<StageCost> ProductOp::cost(const Problem& problem) const {
  std::vector<StageCost> costs = {down(problem).cost()};
  if (has(Kind::key)) costs.push_back(up_of(problem).cost());
  return costs;
}

// As cuBLAS is commonly used: the operands of each product are rounded to 16 bits.
std::vector<Baseline> ProductOp::baselines(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  const Projection up = Projection::up(sizes, sizes.type);
  Projection rounding = down(problem);
  rounding.may_round = true;
  const Config config = with_up(rounding.dense_config(), up.dense_config());
  return {{"dense cuBLAS",
           has(Kind::key) ? cmix_plan(sizes, up, rounding, config) : rounding.plan(config)}};
}

}  // namespace hone::rwkv7_op
