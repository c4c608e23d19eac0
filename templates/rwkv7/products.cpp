#include "templates/rwkv7/products.hpp"

#include <fmt/format.h>

#include "core/config.hpp"
#include "templates/rwkv7/pointwise.hpp"

namespace hone::rwkv7_op {
namespace {

std::vector<Suite> product_suites() {
  Suite standard{"standard", {}};
  for (int rows = 1; rows <= 64; rows *= 2)
    standard.shapes.push_back(fmt::format("batch={},channels=4096", rows));
  return {standard, {"small", {"batch=2,channels=128"}}};
}

}  // namespace

ProductOp::ProductOp(const Signature& signature)
    : BaseOp(signature, fields_with(kHead, true), product_suites()) {}

// cmix keeps its pre-activations in fp32, since squaring doubles their rounding error.
DownProjection ProductOp::down(const Problem& problem) const {
  const Sizes sizes = Sizes::of(problem);
  return {sizes, has(Kind::key) ? DType::f32 : sizes.type, !has(Kind::activations)};
}

Space ProductOp::space(const Problem& problem, const DeviceInfo& device) const {
  Space space = down(problem).space(device);
  if (has(Kind::key)) space.parameters.push_back(Parameter::gemm_rank("UP_GEMM", "up", 6));
  return space;
}

Config ProductOp::default_config(const Problem& problem, const DeviceInfo& device) const {
  Config config = down(problem).default_config(device);
  if (has(Kind::key)) config["UP_GEMM"] = 0;
  return config;
}

Plan ProductOp::plan(const Problem& problem, const Config& config,
                     const DeviceInfo& /*device*/) const {
  if (!has(Kind::key)) return down(problem).plan(config);
  constexpr Ref kOutput{0}, kX{1}, kState{2}, kMixWeights{3}, kKey{4}, kValues{5};
  const Sizes sizes = Sizes::of(problem);
  Plan plan;
  const Ref mixed = plan.reserve("mixed", sizes.elements() * size_of(sizes.type));
  const Ref pre = plan.reserve("pre", sizes.rows() * sizes.ffn * size_of(DType::f32));
  plan.add("mix",
           PointwiseOp::default_launch(cmix_mix_kernel(), sizes, {mixed, kX, kState, kMixWeights}));
  plan.add(
      "up",
      product_of(
          plan, sizes.rows(), {pre, DType::f32, sizes.ffn}, {mixed, sizes.type, sizes.channels},
          {.data = kKey, .type = sizes.type, .row_stride = sizes.channels, .transposed = true},
          integer(config, "UP_GEMM")));
  plan.append(down(problem).plan(config), {kOutput, pre, kValues});
  return plan;
}

std::vector<StageCost> ProductOp::cost(const Problem& problem) const {
  std::vector<StageCost> costs = {down(problem).cost()};
  if (has(Kind::key)) {
    const Sizes sizes = Sizes::of(problem);
    const auto weights = static_cast<double>(sizes.ffn * sizes.channels);
    costs.push_back({"up", 2 * weights, 2 * static_cast<double>(sizes.rows()) * weights});
  }
  return costs;
}

std::vector<Baseline> ProductOp::baselines(const Problem& problem) const {
  Config config = DownProjection::dense_config();
  config["UP_GEMM"] = 0;
  return {{"dense cuBLAS", plan(problem, config, {})}};
}

}  // namespace hone::rwkv7_op
