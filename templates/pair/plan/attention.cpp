#include "templates/pair/plan/attention.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::pair_op {
namespace {

AttentionLayout layout_of(const Attention& attention, int consumers, int rows) {
  return {attention.width, size_of(attention.bias_type), consumers, rows, attention.parts};
}

int attention_shared_bytes(const Attention& attention, const Config& constants) {
  return layout_of(attention, integer(constants, "CONSUMERS"), integer(constants, "ROWS"))
      .shared_bytes(integer(constants, "STAGES"), integer(constants, "QUERY_STAGES"));
}

/// Each row's sums and state, then the logits, the weights, the bias and the rest.
int attention_registers(const Attention& attention, const Config& constants) {
  const bool uses_mma = pipeline_of(constants) == Pipeline::mma;
  // With mma a 16-bit bias stays packed.
  const int bias = uses_mma && attention.bias_type != DType::f32 ? 16 : 32;
  const int rest = uses_mma ? 64 : 16;
  return integer(constants, "ROWS") * (attention.width / 2 + 4) + 32 + 16 * attention.parts + bias +
         rest;
}

i64 bias_tiles(const Attention& attention) {
  return attention.batch * attention.heads * pieces(attention.queries, kSide) *
         pieces(attention.keys, kSide);
}

i64 mask_tiles(const Attention& attention, const RowGroups& groups) {
  return attention.is_masked ? groups.count() * pieces(attention.keys, kSide) : 0;
}

/// A row alone takes longer, but where there are few, groups of them leave SMs idle.
std::vector<Value> rows_by_preference(const Attention& attention, const DeviceInfo& device) {
  const auto rows_on_an_sm = [&](int rows) {
    const i64 tasks = attention.batch * ceil_div(attention.n, rows) * attention.heads *
                      ceil_div(attention.queries, 3 * kWarpgroupRows);
    return static_cast<double>(ceil_div(tasks, device.sm_count) * rows);
  };
  if (1.15 * rows_on_an_sm(1) < rows_on_an_sm(3)) return {1, 2, 3, kMostGroupRows};
  return {3, 2, 1, kMostGroupRows};
}

}  // namespace

StageSpace attention_space(const Attention& attention, const DeviceInfo& device) {
  StageSpace stage("attention", device);
  stage.add_pipeline();
  stage.add_consumers();
  stage.add("ROWS", "rows that share each tile of the bias", rows_by_preference(attention, device));
  stage.add("QUERY_STAGES", "tasks whose queries are in shared memory at once", {2, 1});
  const bool fits_two =
      layout_of(attention, 1, 1).shared_bytes(2, 1) <= device.shared_bytes_per_block;
  stage.add("STAGES", "tiles of keys in shared memory",
            fits_two ? std::vector<Value>{3, 2, 4} : std::vector<Value>{1});
  // Alone it would have more error than PyTorch's fused attention. A layer saves roundings
  // elsewhere.
  stage.add("MAXIMUM", "the softmax follows it exactly, or only when it moves far",
            attention.is_in_layer ? std::vector<Value>{"lazy", "running"}
                                  : std::vector<Value>{"running"});
  stage.limit(std::bind_front(attention_registers, attention),
              std::bind_front(attention_shared_bytes, attention));
  return stage;
}

RowGroups RowGroups::of(const Attention& attention, const Config& config) {
  return {attention.batch, attention.n, integer(config, "ATTENTION_ROWS")};
}

LogitTiles LogitTiles::reserve(Plan& plan, const Attention& attention, const RowGroups& groups) {
  const Ref bias = plan.reserve(
      "bias tiles", bias_tiles(attention) * kSide * kSide * size_of(attention.bias_type));
  if (!attention.is_masked) return {bias, bias};
  return {bias, plan.reserve("mask tiles", mask_tiles(attention, groups) * kMaskTileBytes)};
}

Launch pack_bias_launch(const Attention& attention, const RowGroups& groups, LogitTiles tiles,
                        const PlainLogits& plain) {
  return {
      .kernel = {template_sources(),
                 "pair/kernels/pack_bias.cuh",
                 "hone::pair_op::pair_pack_bias",
                 {{"BIAS", type_constant(attention.bias_type)},
                  {"FROM", type_constant(plain.bias_type)},
                  {"MASK", type_constant(attention.mask_type)},
                  {"MASKED", attention.is_masked ? 1 : 0},
                  {"ROWS", groups.rows}}},
      .grid = {bias_tiles(attention) + mask_tiles(attention, groups)},
      .block = {kWarpgroupThreads},
      .arguments = {tiles.bias, tiles.mask, plain.bias, plain.mask,
                    static_cast<int>(bias_tiles(attention)), attention.n, attention.queries,
                    attention.keys, plain.transposes_bias ? 1 : 0, plain.transposes_mask ? 1 : 0}};
}

Strip narrowed_operands(Plan& plan, const Attention& attention, const RowGroups& groups) {
  const auto narrowed = [&](const char* name, Ref given, int length) {
    if (attention.out_type == attention.half) return given;
    const i64 count = attention.elements(length);
    const Ref copy = plan.reserve(name, count * attention.parts * size_of(attention.half));
    if (attention.parts == 1) {
      plan.add("convert", convert_step(copy, attention.half, given, attention.out_type, count));
      return copy;
    }
    const i64 runs = count / kLaneChannels;
    const bool reads_mask = attention.is_masked && given.operand == core::kK.operand;
    plan.add(
        "convert",
        launch_over(runs, "pair/kernels/split_planes.cuh", "hone::pair_op::pair_split_planes",
                    {{"MASK", type_constant(attention.mask_type)}, {"WIDTH", attention.width}},
                    {copy, given, runs, core::kMask, reads_mask ? 1 : 0, attention.heads, length}));
    return copy;
  };
  return {core::kO,
          narrowed("q", core::kQ, attention.queries),
          narrowed("k", core::kK, attention.keys),
          narrowed("v", core::kV, attention.keys),
          attention.heads,
          0,
          groups.count()};
}

Launch attention_launch(const Attention& attention, const Config& config, const Strip& strip,
                        LogitTiles tiles, KernelArgument scale, const DeviceInfo& device) {
  Config constants = constants_of(config, "attention");
  constants.insert({{"HALF", type_constant(attention.half)},
                    {"OUT", type_constant(attention.out_type)},
                    {"BIAS", type_constant(attention.bias_type)},
                    {"WIDTH", attention.width},
                    {"PARTS", attention.parts},
                    {"MASKED", attention.is_masked ? 1 : 0}});
  const RowGroups groups = RowGroups::of(attention, config);
  const i64 rows =
      groups.first_row(strip.first_group + strip.groups) - groups.first_row(strip.first_group);
  const auto heads = [&](Ref base, i64 length) -> KernelArgument {
    if (pipeline_of(constants) == Pipeline::mma) return base;
    const int channels = attention.parts * attention.width;
    const int row_bytes = 2 * channels;
    return TensorMap{base,
                     attention.half,
                     {channels, length, (rows - 1) * strip.planes + attention.heads},
                     {row_bytes, length * row_bytes},
                     {attention.width, kSide, 1},
                     2 * attention.width};
  };
  const int shares = pieces(attention.queries, kSide * integer(constants, "CONSUMERS"));
  Launch launch = stage_launch("attention", constants, strip.groups * attention.heads * shares,
                               attention_shared_bytes(attention, constants), device);
  launch.arguments = {strip.o,
                      heads(strip.q, attention.queries),
                      heads(strip.k, attention.keys),
                      heads(strip.v, attention.keys),
                      tiles.bias,
                      tiles.mask,
                      std::move(scale),
                      attention.n,
                      attention.heads,
                      strip.planes,
                      attention.queries,
                      attention.keys,
                      static_cast<int>(strip.first_group),
                      static_cast<int>(strip.groups)};
  return launch;
}

}  // namespace hone::pair_op
