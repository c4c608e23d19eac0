#include "templates/rwkv7/model/plan/products.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/config.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr std::array kProductNames = {"inputs", "low_rank", "output", "key", "head"};
constexpr std::array kPrefixes = {"INPUTS_", "LOW_RANK_", "OUTPUT_", "KEY_", "KEY_"};
constexpr i64 kMostSkinnyRows = 64;

int padded_rows(i64 rows) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::max<i64>(rows, 8)));
}

}  // namespace

ModelProduct::ModelProduct(const Pass& pass, Product product, std::optional<Overflows> overflows)
    : pass_(pass),
      product_(product),
      stage_(kProductNames[static_cast<std::size_t>(product)]),
      prefix_(kPrefixes[static_cast<std::size_t>(product)]),
      rows_(product == Product::head ? pass.logit_rows() : pass.rows),
      out_type_(product == Product::head ? DType::f32 : pass.type()),
      overflows_(overflows) {}

Segment ModelProduct::segment(int index) const {
  return pass_.weights.layer.segment(product_, index,
                                     static_cast<int>(pass_.weights.sizes.vocabulary));
}

// A kernel overlaps its neighbours, so it is judged by the whole pass: no step has this stage.
void ModelProduct::add_parameters(Space& space, const DeviceInfo& device) const {
  const std::string stage = stage_ + " product";
  std::vector<Value> methods = {"cublas"};
  if (rows_ <= kMostSkinnyRows) methods.emplace_back("skinny");
  if (device.has_wgmma()) methods.emplace_back("grouped");
  if (device.has_wgmma() && product_ == Product::inputs) methods.emplace_back("mixed");
  std::vector<Value> fetches = {"direct", "ahead", "l2"};
  if (device.has_tma()) fetches.emplace_back("shared");
  const auto is_skinny = [method = name("METHOD")](const Config& config) {
    return text(config, method) == "skinny";
  };
  const auto is_grouped = [*this](const Config& config) { return own_groups(config) > 0; };
  const auto has_cublas = [method = name("METHOD")](const Config& config) {
    return text(config, method) == "cublas" || text(config, method) == "mixed";
  };
  space.parameters.insert(
      space.parameters.end(),
      {{name("METHOD"), stage,
        "cuBLAS for each segment; one kernel for all; or grouped, but cuBLAS for r, k and v",
        methods},
       Parameter::gemm_rank(name("GEMM"), stage, 4, has_cublas),
       {name("TILES"),
        stage,
        "of 8 columns of the output, for each block",
        {1, 2, 4},
        false,
        is_skinny},
       {name("WARPS"), stage, "that share K", {2, 4, 8, 16}, false, is_skinny},
       {name("LOADS"), stage, "spans of K that a warp loads at once", {2, 4, 8}, false, is_skinny},
       {name("FETCH"), stage, "the way that the weights come", fetches, false, is_skinny},
       {name("CONSUMERS"), stage, "warpgroups, each with 64 rows", {1, 2}, false, is_grouped},
       {name("WIDTH"), stage, "of a tile", {64, 128, 256}, false, is_grouped},
       {name("CLUSTER"), stage, "blocks that share the weights", {1, 2}, false, is_grouped}});
  space.constraints.push_back({fmt::format("the {} fits registers and shared memory", stage),
                               [*this, is_skinny, device](const Config& config) {
                                 return !is_skinny(config) || fits(config, device);
                               }});
}

bool ModelProduct::fits(const Config& config, const DeviceInfo& device) const {
  constexpr int kMostSumBytes = 32 << 10;
  const int tiles = integer(config, name("TILES"));
  const int sum_bytes = integer(config, name("WARPS")) * padded_rows(rows_) * 8 * tiles * 4;
  return tiles * integer(config, name("LOADS")) <= 16 && sum_bytes <= kMostSumBytes &&
         round_up(sum_bytes + 1, 1024) + staged_bytes(config) <= device.shared_bytes_per_block;
}

// More rows repay wider blocks, since each block reads all of the input. A narrow model has few
// columns, so there more warps share K.
ModelProduct::SkinnyBlock ModelProduct::default_block() const {
  const bool is_narrow = pass_.channels() <= kNarrowChannels;
  switch (product_) {
    case Product::inputs:
      if (is_narrow || rows_ <= 8 || rows_ > 16) return {.tiles = 4, .warps = 8, .loads = 4};
      return {.tiles = 2, .warps = 8, .loads = 8};
    case Product::low_rank: return {.tiles = 2, .warps = 4, .loads = 2, .is_staged = true};
    case Product::output:
      if (rows_ > 16) return {.tiles = 2, .warps = 8, .loads = 8};
      return {.tiles = 4, .warps = 16, .loads = 4, .is_staged = !is_narrow};
    default:
      if (is_narrow && rows_ <= 16) return {.tiles = 2, .warps = 16, .loads = 2};
      return {.tiles = rows_ > 8 ? 4 : 2, .warps = 8, .loads = rows_ > 8 ? 2 : 8};
  }
}

void ModelProduct::add_defaults(Config& config, const DeviceInfo& device) const {
  const SkinnyBlock block = default_block();
  config.insert({{name("METHOD"), default_method(device)},
                 {name("GEMM"), 0},
                 {name("TILES"), block.tiles},
                 {name("WARPS"), block.warps},
                 {name("LOADS"), block.loads},
                 {name("FETCH"), block.is_staged && device.has_tma() ? "shared" : "ahead"}});
  if (!fits(config, device)) config[name("FETCH")] = "ahead";
  add_grouped_defaults(config, device);
}

std::string ModelProduct::default_method(const DeviceInfo& device) const {
  // A narrow model's inputs make too few tiles for the grouped GEMM.
  const bool has_few_tiles = product_ == Product::inputs && pass_.channels() <= kNarrowChannels;
  if (rows_ <= kMostSkinnyRows / (device.has_wgmma() && !has_few_tiles ? 4 : 2)) return "skinny";
  if (!device.has_wgmma()) return "cublas";
  // cuBLAS has more shapes of tile, so it fills the SMs better with a large product.
  const i64 elements = rows_ * pass_.channels();
  if (product_ == Product::inputs && elements > i64{5} << 19) return "mixed";
  return product_ == Product::output && elements > i64{1} << 20 ? "cublas" : "grouped";
}

// The tile that takes the fewest cycles over all its waves, by its products or by its loads.
void ModelProduct::add_grouped_defaults(Config& config, const DeviceInfo& device) const {
  i64 fewest = std::numeric_limits<i64>::max();
  for (const int consumers : {2, 1}) {
    for (const int width : {256, 128, 64}) {
      const int height = consumers * kWarpgroupRows;
      const i64 down = ceil_div(rows_, height);
      const i64 cycles = ceil_div(down * tiles_across(config, width), device.sm_count) *
                         std::max(height * width / 32, 7 * (height + width) / 3);
      if (cycles >= fewest) continue;
      fewest = cycles;
      config[name("CONSUMERS")] = consumers;
      config[name("WIDTH")] = width;
      // With so short a K, the blocks of a cluster would mostly wait for each other.
      config[name("CLUSTER")] = down % 2 == 0 && product_ != Product::low_rank ? 2 : 1;
    }
  }
}

i64 ModelProduct::tiles_across(const Config& config, int width) const {
  i64 tiles = 0;
  for (int index = 0; index < own_groups(config); ++index) {
    const SegmentGroup group = pass_.weights.layer.group(product_, index);
    tiles += i64{group.members} * pieces(group.first.n, width);
  }
  return tiles;
}

int ModelProduct::staged_bytes(const Config& config) const {
  if (text(config, name("FETCH")) != "shared") return 0;
  int deepest = 0;
  for (int index = 0; index < LayerLayout::segments(product_); ++index)
    deepest = std::max(deepest, segment(index).k);
  return 8 * integer(config, name("TILES")) * staged_row_bytes(deepest);
}

Launch ModelProduct::skinny(const Config& config, Ref out, Ref in, Ref weights) const {
  Config constants = pass_.layer_constants();
  constants.insert(
      {{"OUT", type_constant(out_type_)}, {"PRODUCT", stage_}, {"TOKENS", padded_rows(rows_)}});
  for (const char* parameter : {"TILES", "WARPS", "LOADS", "FETCH"})
    constants[parameter] = config.at(name(parameter));
  const Segment last = segment(LayerLayout::segments(product_) - 1);
  return {.kernel = rwkv7_kernel("model/kernels/skinny.cuh", "skinny", pass_.type(), constants),
          .grid = {ceil_div(last.out_column + last.n, i64{8} * integer(constants, "TILES"))},
          .block = {i64{32} * integer(constants, "WARPS")},
          .shared_bytes = staged_bytes(config),
          .arguments = {out, in, weights, static_cast<int>(rows_), last.n},
          .dependent = text(config, "START") == "early"};
}

int ModelProduct::own_groups(const Config& config) const {
  const std::string& method = text(config, name("METHOD"));
  if (method == "mixed") return kLowRanks;
  return method == "grouped" && product_ != Product::head ? LayerLayout::groups(product_) : 0;
}

Launch ModelProduct::grouped(const Config& config, const DeviceInfo& device, Ref out, Ref in,
                             Ref weights) const {
  const LayerLayout& layer = pass_.weights.layer;
  const i64 bytes = size_of(pass_.type());
  const int groups = own_groups(config);
  const int consumers = integer(config, name("CONSUMERS"));
  const int width = integer(config, name("WIDTH"));
  const int cluster = integer(config, name("CLUSTER"));
  int stages = 8;
  while (grouped_shared_bytes(consumers, width, stages) > device.shared_bytes_per_block) --stages;
  Config constants = pass_.layer_constants();
  constants.insert({{"PRODUCT", stage_},
                    {"GROUPS", groups},
                    {"SQUARES", overflows_ ? 1 : 0},
                    {"CONSUMERS", consumers},
                    {"TILE_N", width},
                    {"CLUSTER", cluster},
                    {"STAGES", stages}});

  std::vector<KernelArgument> arguments;
  for (int index = 0; index < kMostGroups; ++index) {
    // The kernel ignores those past its last.
    const SegmentGroup group = layer.group(product_, std::min(index, groups - 1));
    const auto add_map = [&](Ref base, i64 rows, i64 columns, int box_rows) {
      arguments.emplace_back(TensorMap{.base = base,
                                       .type = pass_.type(),
                                       .extents = {columns, rows, group.members},
                                       .stride_bytes = {columns * bytes, rows * columns * bytes},
                                       .box = {kTileK, box_rows, 1},
                                       .swizzle_bytes = kSwizzleBytes});
    };
    const Segment& of = group.first;
    add_map(out + of.out_column * rows_ * bytes, rows_, of.n, kWarpgroupRows);
    add_map(in + of.in_column * rows_ * bytes, rows_, of.k, consumers * kWarpgroupRows);
    add_map(weights + of.weights * bytes, of.n, of.k, width / cluster);
  }
  arguments.insert(arguments.end(),
                   {weights + layer.exponents() * bytes, static_cast<int>(rows_),
                    overflows_ ? overflows_->large : out, overflows_ ? overflows_->marks : out});
  return {.kernel = rwkv7_kernel("model/kernels/grouped.cuh", "grouped", pass_.type(), constants),
          .grid = {tiles_across(config, width) *
                   ceil_div(rows_, i64{cluster} * consumers * kWarpgroupRows) * cluster},
          .block = {i64{consumers + 1} * kWarpgroupThreads},
          .cluster = {cluster},
          .shared_bytes = grouped_shared_bytes(consumers, width, stages),
          .arguments = std::move(arguments),
          .persistent = true,
          .dependent = text(config, "START") == "early"};
}

Gemm ModelProduct::gemm(Plan& plan, const Config& config, const Segment& of, Ref out, Ref in,
                        Ref weights) const {
  const i64 bytes = size_of(pass_.type());
  return product_of(plan, rows_,
                    {out + of.out_column * rows_ * size_of(out_type_), out_type_, of.n},
                    {in + of.in_column * rows_ * bytes, pass_.type(), of.k},
                    {weights + of.weights * bytes, pass_.type(), of.k, 0, true},
                    product_ == Product::head ? 0 : integer(config, name("GEMM")));
}

std::vector<StepId> ModelProduct::add_to(Plan& plan, const Config& config, const DeviceInfo& device,
                                         Ref out, Ref in, Ref weights,
                                         const std::vector<StepId>& after) const {
  const int count = LayerLayout::segments(product_);
  const bool has_branches = integer(config, "BRANCHES") != 0;
  // Those that make the inputs of some segments.
  const auto makers = [&](int first, int end) {
    if (!has_branches) return plan.ends();
    if (product_ != Product::low_rank) return after;
    std::vector<StepId> steps(after.begin() + 3 + first, after.begin() + 3 + end);
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
  };
  const auto add_launch = [&](Launch launch) {
    std::vector<StepId> before = makers(0, count);
    launch.dependent = launch.dependent && before.size() <= 1;
    return plan.add(stage_, std::move(launch), std::move(before));
  };
  const auto add_gemm = [&](int index, int members) {
    const Segment of = segment(index);
    Gemm work = gemm(plan, config, of, out, in, weights);
    if (members > 1) {
      work.batch = members;
      work.a.batch_stride = work.c.batch_stride = rows_ * of.n;
      work.b.batch_stride = i64{of.n} * of.k;
    }
    const StepId end = plan.add(stage_, work, makers(index, index + 1));
    if (of.function == Function::identity) return end;
    const Ref exponents = weights + pass_.weights.layer.exponents() * size_of(pass_.type());
    return plan.add(
        stage_,
        pass_.unfused("activate", of.n, {work.c.data, exponents, static_cast<int>(of.function)}),
        {end});
  };

  const std::string& method = text(config, name("METHOD"));
  if (method == "skinny") return std::vector(count, add_launch(skinny(config, out, in, weights)));
  std::vector<StepId> ends;
  if (own_groups(config) > 0) {
    ends.assign(count, add_launch(grouped(config, device, out, in, weights)));
    if (method == "mixed") std::fill_n(ends.begin(), 3, add_gemm(0, 3));
    return ends;
  }
  // r, k and v are one batch.
  if (product_ == Product::inputs) ends.assign(3, add_gemm(0, 3));
  while (std::ssize(ends) < count) ends.push_back(add_gemm(static_cast<int>(ends.size()), 1));
  return ends;
}

}  // namespace hone::rwkv7_op
