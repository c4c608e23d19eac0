#include "templates/pair/plan/projections.hpp"

#include <array>

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::pair_op {
namespace {

constexpr int kNarrowChunk = 32;
constexpr int kWideChunk = 64;

WeightLayout weight_layout(const Layer& layer, int chunk = kWideChunk, int columns = kTileK) {
  return {layer.dim, layer.padded_hidden(), layer.activation, chunk, columns, layer.parts};
}

WeightLayout weight_layout(const Layer& layer, const Config& mlp) {
  return weight_layout(layer, integer(mlp, "CHUNK"), integer(mlp, "COLUMNS"));
}

int ring_bytes(const Config& constants, int loads, int stage_bytes) {
  return std::min(integer(constants, "STAGES"), loads) * stage_bytes + kBarrierBytes;
}

int front_shared_bytes(const Layer& layer, Projections projections, const Config& constants) {
  const WeightLayout layout = weight_layout(layer);
  return ring_bytes(constants, layout.front_loads(projections), layout.front_chunk_bytes());
}

int mlp_shared_bytes(const Layer& layer, const Config& constants) {
  const WeightLayout layout = weight_layout(layer, constants);
  return ring_bytes(constants, layout.mlp_loads(), layout.chunk_bytes()) +
         integer(constants, "PARKS") * integer(constants, "CONSUMERS") * kWarpgroupRows *
             layout.parked_channels() * 2;
}

/// While pairs are normalised: their values as floats, what is done of z, and the rest.
int norm_registers(const Layer& layer) {
  const int dim = weight_layout(layer).padded_dim();
  return dim <= 128 ? dim / 2 + 56 + (layer.parts - 1) * dim / 4 : dim / 2 + 40;
}

int mlp_registers(const Layer& layer, const Config& constants) {
  const WeightLayout layout = weight_layout(layer, constants);
  const bool uses_mma = pipeline_of(constants) == Pipeline::mma;
  const int parked = uses_mma ? 0 : integer(constants, "PARKS") * layout.parked_channels() / 4;
  const int left = layer.parts * layout.padded_dim() / 4 - parked;
  const int hidden = layer.parts * layout.chunk / (layer.activation == Activation::gate ? 2 : 4);
  // ptxas keeps wgmma's operands out of the first 24 registers and the last 2.
  const int rest = uses_mma ? layout.chunk : 26;
  const int all = std::max(norm_registers(layer),
                           left + layout.columns / 2 + layout.up_rows() / 2 + hidden + rest);
  // With mma, two parts of a wide row spill even in the leanest form.
  const bool is_leanest = uses_mma && layout.chunk == kNarrowChunk && layout.columns == kTileK;
  return is_leanest ? std::min(all, kMostRegisters) : all;
}

/// `loads` stages are enough to keep all the weights, so no more than that are offered.
void add_streaming(StageSpace& stage, int loads) {
  std::vector<Value> counts;
  for (const int count : {12, 8, 6, 4, 3, 2, 1}) {
    if (count >= loads) counts.clear();
    counts.emplace_back(count);
  }
  stage.add("STAGES", "of weights in shared memory; if that is all of them, they stay", counts);
  stage.add("PREFETCH", "whether the next tile's pairs are fetched into L2 early", {1, 0});
}

Config form_constants(const Layer& layer, const Config& config) {
  constexpr std::array kActivations = {"swiglu", "relu", "gate"};
  return {{"HALF", type_constant(layer.half)},
          {"DIM", layer.dim},
          {"HIDDEN", layer.padded_hidden()},
          {"WIDTH", layer.width},
          {"ACTIVATION", kActivations[static_cast<int>(layer.activation)]},
          {"BIASED", layer.is_biased ? 1 : 0},
          {"PARTS", layer.parts},
          {"CHUNK", config.at("MLP_CHUNK")},
          {"COLUMNS", config.at("MLP_COLUMNS")}};
}

/// The arguments that both kernels end with come after `arguments`.
Launch pairs_launch(const Projector& projector, const std::string& name, Config constants,
                    int shared_bytes, std::vector<KernelArgument> arguments,
                    const PairRange& range) {
  constants.merge(form_constants(projector.layer, projector.config));
  constants["TYPE"] = type_constant(projector.layer.type);
  const i64 blocks = ceil_div(range.count, kWarpgroupRows * integer(constants, "CONSUMERS"));
  Launch launch = stage_launch(name, std::move(constants), blocks, shared_bytes, projector.device);
  launch.arguments = std::move(arguments);
  launch.arguments.insert(launch.arguments.end(),
                          {projector.packed, ScalarOperand{projector.layer.epsilon_operand()},
                           static_cast<int>(range.count), range.n,
                           static_cast<int>(range.first_row), range.is_transposed ? 1 : 0});
  return launch;
}

}  // namespace

StageSpace front_space(const Layer& layer, const DeviceInfo& device) {
  StageSpace stage("front", device);
  stage.add_pipeline();
  stage.add_consumers();
  add_streaming(stage, weight_layout(layer).front_loads(Projections::both));
  stage.limit([layer](const Config&) { return norm_registers(layer); },
              std::bind_front(front_shared_bytes, layer, Projections::both));
  return stage;
}

StageSpace mlp_space(const Layer& layer, const DeviceInfo& device) {
  std::vector<Value> widths;
  for (const int columns : {128, 192, 64, 256}) {
    if (weight_layout(layer).padded_dim() % columns == 0) widths.emplace_back(columns);
  }
  StageSpace stage("mlp", device);
  stage.add_pipeline();
  stage.add("COLUMNS", "channels of y for each pass over the hidden ones", widths);
  stage.add_consumers();
  stage.add("CHUNK", "hidden channels for each product", {kWideChunk, kNarrowChunk});
  stage.add("PARKS", "whether some of the left operand is in shared memory", {0, 1},
            [](const Config& config) {
              return pipeline_of(constants_of(config, "mlp")) == Pipeline::wgmma;
            });
  add_streaming(stage, weight_layout(layer, kNarrowChunk).mlp_loads());
  stage.limit(std::bind_front(mlp_registers, layer), std::bind_front(mlp_shared_bytes, layer));
  return stage;
}

i64 packed_bytes(const Layer& layer) { return weight_layout(layer).bytes(); }

void Projector::add_pack(Plan& plan) const {
  Config constants = form_constants(layer, config);
  constants.insert({{"WEIGHT", type_constant(layer.weight_type)},
                    {"NORM", type_constant(layer.norm_type)},
                    {"HEAD_WIDTH", layer.head_width}});
  std::vector<KernelArgument> arguments = {packed};
  for (int operand = kNormWeight.operand; operand < layer.epsilon_operand(); ++operand)
    arguments.emplace_back(Ref{operand});
  const std::string kind = layer.activation == Activation::gate ? "attention" : "transition";
  const WeightLayout layout = weight_layout(layer, constants_of(config, "mlp"));
  plan.add("pack", launch_over(layout.part_bytes() / 4, "pair/kernels/pack_weights.cuh",
                               "hone::pair_op::pair_pack_" + kind, std::move(constants),
                               std::move(arguments)));
}

Launch Projector::front(Projections projections, Ref planes, Ref bias,
                        const PairRange& range) const {
  constexpr std::array kNames = {"bias", "heads", "both"};
  Config constants = constants_of(config, "front");
  constants["PROJECTIONS"] = kNames[static_cast<int>(projections)];
  return pairs_launch(*this, "front", constants, front_shared_bytes(layer, projections, constants),
                      {planes, bias, kX}, range);
}

Launch Projector::mlp(Ref planes, const PairRange& range) const {
  Config constants = constants_of(config, "mlp");
  // The attention has used the mask already.
  const DType mask_type = layer.activation == Activation::gate ? DType::u8 : layer.mask_type;
  constants.insert({{"MASK", type_constant(mask_type)}, {"RESIDUAL", layer.is_residual ? 1 : 0}});
  return pairs_launch(*this, "mlp", constants, mlp_shared_bytes(layer, constants),
                      {kY, kX, planes, kMask}, range);
}

}  // namespace hone::pair_op
