#include "templates/rwkv7/model/plan/products.hpp"

#include <algorithm>
#include <bit>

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

ModelProduct::ModelProduct(const Pass& pass, Product product)
    : pass_(pass),
      product_(product),
      stage_(kProductNames[static_cast<std::size_t>(product)]),
      prefix_(kPrefixes[static_cast<std::size_t>(product)]),
      rows_(product == Product::head ? pass.logit_rows() : pass.rows),
      out_type_(product == Product::head ? DType::f32 : pass.type()) {}

Segment ModelProduct::segment(int index) const {
  return pass_.weights.layer.segment(product_, index,
                                     static_cast<int>(pass_.weights.sizes.vocabulary));
}

// A kernel overlaps its neighbours, so it is judged by the whole pass: no step has this stage.
void ModelProduct::add_parameters(Space& space, const DeviceInfo& device) const {
  const std::string stage = stage_ + " product";
  std::vector<Value> methods = {"cublas"};
  if (rows_ <= kMostSkinnyRows) methods.emplace_back("skinny");
  std::vector<Value> fetches = {"direct", "ahead", "l2"};
  if (device.has_tma()) fetches.emplace_back("shared");
  const auto is_skinny = [method = name("METHOD")](const Config& config) {
    return text(config, method) == "skinny";
  };
  space.parameters.insert(
      space.parameters.end(),
      {{name("METHOD"), stage, "a GEMM for each segment, or one kernel for all", methods},
       Parameter::gemm_rank(name("GEMM"), stage, 4, std::not_fn(is_skinny)),
       {name("TILES"),
        stage,
        "of 8 columns of the output, for each block",
        {1, 2, 4},
        false,
        is_skinny},
       {name("WARPS"), stage, "that share K", {2, 4, 8, 16}, false, is_skinny},
       {name("LOADS"), stage, "spans of K that a warp loads at once", {2, 4, 8}, false, is_skinny},
       {name("FETCH"), stage, "the way that the weights come", fetches, false, is_skinny}});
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

void ModelProduct::add_defaults(Config& config, const DeviceInfo& device) const {
  // More rows repay wider blocks, since each block reads all of the input.
  const bool is_shallow = product_ == Product::low_rank;
  const int tiles = is_shallow || (rows_ > 8 && product_ != Product::output) ? 4 : 2;
  config.insert({{name("METHOD"), rows_ <= kMostSkinnyRows / 2 ? "skinny" : "cublas"},
                 {name("GEMM"), 0},
                 {name("TILES"), tiles},
                 {name("WARPS"), is_shallow ? 4 : 8},
                 {name("LOADS"), tiles == 4 && !is_shallow ? 2 : 16 / tiles},
                 {name("FETCH"), is_shallow && device.has_tma() ? "shared" : "ahead"}});
  if (!fits(config, device)) config[name("FETCH")] = "ahead";
}

int ModelProduct::staged_bytes(const Config& config) const {
  if (text(config, name("FETCH")) != "shared") return 0;
  int deepest = 0;
  for (int index = 0; index < LayerLayout::segments(product_); ++index)
    deepest = std::max(deepest, segment(index).k);
  return 8 * integer(config, name("TILES")) * staged_row_bytes(deepest);
}

Launch ModelProduct::skinny(const Config& config, Ref out, Ref in, Ref weights) const {
  const LayerLayout& layer = pass_.weights.layer;
  Config constants = {{"OUT", type_constant(out_type_)},
                      {"PRODUCT", stage_},
                      {"TOKENS", padded_rows(rows_)},
                      {"CHANNELS", layer.channels},
                      {"FFN", layer.ffn},
                      {"RANK_W", layer.ranks[kOfW]},
                      {"RANK_A", layer.ranks[kOfA]},
                      {"RANK_G", layer.ranks[kOfG]},
                      {"RANK_V", layer.ranks[kOfV]}};
  for (const char* parameter : {"TILES", "WARPS", "LOADS", "FETCH"})
    constants[parameter] = config.at(name(parameter));
  const Segment last = segment(LayerLayout::segments(product_) - 1);
  return {
      .kernel = rwkv7_kernel("model/kernels/skinny.cuh", "skinny", pass_.type(), constants),
      .grid = {ceil_div(last.out_column + last.n, i64{8} * integer(constants, "TILES"))},
      .block = {i64{32} * integer(constants, "WARPS")},
      .shared_bytes = staged_bytes(config),
      .arguments = {out, in, weights, static_cast<int>(rows_), last.n},
      .dependent = text(config, "START") == "early" &&
                   (product_ != Product::low_rank || text(config, "INPUTS_METHOD") == "skinny")};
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

std::vector<StepId> ModelProduct::add_to(Plan& plan, const Config& config, Ref out, Ref in,
                                         Ref weights, const std::vector<StepId>& after) const {
  const int count = LayerLayout::segments(product_);
  if (text(config, name("METHOD")) == "skinny")
    return std::vector(count, plan.add(stage_, skinny(config, out, in, weights)));

  const bool has_branches = integer(config, "BRANCHES") != 0;
  std::vector<StepId> ends;
  for (int index = 0; index < count; ++index) {
    const Segment of = segment(index);
    Gemm work = gemm(plan, config, of, out, in, weights);
    // r, k and v are one batch.
    if (product_ == Product::inputs && index == 0) {
      work.batch = 3;
      work.a.batch_stride = work.c.batch_stride = rows_ * of.n;
      work.b.batch_stride = i64{of.n} * of.k;
      index += 2;
    }
    const std::vector<StepId> before =
        product_ == Product::low_rank ? std::vector{after.at(3 + index)} : after;
    StepId end = has_branches ? plan.add(stage_, work, before) : plan.add(stage_, work);
    if (of.function != Function::identity) {
      const Ref exponents = weights + pass_.weights.layer.exponents() * size_of(pass_.type());
      end = plan.add(
          stage_,
          pass_.unfused("activate", of.n, {work.c.data, exponents, static_cast<int>(of.function)}),
          {end});
    }
    ends.resize(index + 1, end);
  }
  return ends;
}

}  // namespace hone::rwkv7_op
