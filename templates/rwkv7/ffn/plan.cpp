// The launches of each algorithm of a projection.
#include <algorithm>
#include <bit>

#include "core/config.hpp"
#include "templates/rwkv7/ffn/kernels/layout.hpp"
#include "templates/rwkv7/ffn/projection.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Ref kOut{0}, kInput{1}, kMatrix{2};
constexpr int kRegistersOfABlock = 64 << 10;
constexpr int kMostRowsOfWideBlocks = 128;
constexpr int kFewestStreamRows = 16;

class Planner {
 public:
  Planner(const Projection& projection, const Config& config)
      : of_(projection),
        config_(config),
        rows_(static_cast<int>(of_.rows)),
        width_(static_cast<int>(of_.width)),
        k_(static_cast<int>(of_.k)),
        columns_(integer(config, "COLUMNS")),
        splits_(integer(config, "SPLITS")),
        cluster_(text(config, "SUM") == "cluster" ? splits_ : 1),
        bands_(std::min(pieces(rows_, kBand), kMostBands)) {}

  /// The accumulators, three spans of inputs, two of values, the operands of a product, and
  /// addresses.
  bool union_fits(const DeviceInfo& device) const {
    const int registers = bands_ * (16 + 6 * input_bytes()) + 64 + 20;
    return registers * 32 * warps() <= kRegistersOfABlock &&
           union_shared_bytes() <= device.shared_bytes_per_block;
  }

  bool stream_fits(const DeviceInfo& device) const {
    return stream_layout().bytes() <= device.shared_bytes_per_block;
  }

  Plan by_rows() && {
    const Ref partial = reserve_partial();
    add_splits(
        {.kernel = kernel("down_rows", {{"CLUSTER", cluster_},
                                        {"COLUMNS", columns_},
                                        {"WARPS", warps()},
                                        {"IN_FLIGHT", config_.at("IN_FLIGHT")}}),
         .grid = {rows_},
         .block = {i64{32} * warps()},
         .shared_bytes = inbox_bytes(1, columns_, cluster_) + warps() * rows_warp_bytes(columns_),
         .arguments = {kOut, partial, kInput, kMatrix, rows_, width_, k_, splits_}},
        partial);
    return std::move(plan_);
  }

  Plan by_union() && {
    const Ref partial = reserve_partial();
    add_splits(
        {.kernel = kernel(
             "down_union",
             {{"CLUSTER", cluster_}, {"COLUMNS", columns_}, {"BANDS", bands_}, {"WARPS", warps()}}),
         .grid = {ceil_div(rows_, i64{kBand} * bands_)},
         .block = {i64{32} * warps()},
         .shared_bytes = union_shared_bytes(),
         .arguments = {kOut, partial, kInput, kMatrix, rows_, width_, k_, splits_, prefetched_k()}},
        partial);
    return std::move(plan_);
  }

  Plan streamed() && {
    const Ref partial = reserve_partial();
    const StreamLayout layout = stream_layout();
    const TensorMap inputs = map_of(kInput, of_.input_type, rows_, k_, layout.rows, 0);
    const TensorMap weights =
        map_of(kMatrix, of_.type, of_.is_transposed ? width_ : k_, of_.is_transposed ? k_ : width_,
               kWarpgroupRows, kSwizzleBytes);
    add_splits({.kernel = kernel("stream", {{"CLUSTER", cluster_},
                                            {"BLOCK_ROWS", layout.rows},
                                            {"COLUMNS", columns_},
                                            {"STAGES", layout.stages},
                                            {"CONVERTERS", config_.at("CONVERTERS")},
                                            {"TRANSPOSED", of_.is_transposed ? 1 : 0}}),
                .grid = {ceil_div(rows_, layout.rows)},
                .block = {i64{columns_} / kWarpgroupRows * kWarpgroupThreads +
                          integer(config_, "CONVERTERS")},
                .shared_bytes = layout.bytes(),
                .arguments = {kOut, partial, inputs, weights, kMatrix, rows_, width_, k_, splits_,
                              pieces(prefetched_k(), splits_ * kTileK)}},
               partial);
    return std::move(plan_);
  }

  Plan dense() && {
    if (!is_wide()) {
      add_gemm(rows_, {kOut, of_.output_type, width_}, kInput);
      return std::move(plan_);
    }
    const i64 parts = of_.may_round ? 1 : 2;
    const Config constants = {{"PARTS", parts}, {"TRANSPOSED", of_.is_transposed ? 1 : 0}};
    const Ref scaled = plan_.reserve("activations", parts * rows_ * k_ * size_of(of_.type));
    const Ref scales = plan_.reserve("scales", i64{rows_} * kScaledRowBytes);
    const Ref sums = plan_.reserve("sums", parts * elements() * size_of(DType::f32));
    add({.kernel = kernel("scale_rows", constants, "row_scaling"),
         .grid = {rows_},
         .block = {rows_ > kMostRowsOfWideBlocks ? 256 : 1024},
         .arguments = {scaled, scales, kInput, k_}});
    add_gemm(parts * rows_, {sums, DType::f32, width_}, scaled);
    add({.kernel = kernel("restore_rows", constants, "row_scaling"),
         .grid = {rows_ * ceil_div(width_, kDenseBlockColumns)},
         .block = {kDenseBlockColumns / 4},
         .arguments = {kOut, sums, scales, kInput, kMatrix, width_, k_}});
    return std::move(plan_);
  }

 private:
  /// The activations have more bits than the weights.
  bool is_wide() const { return of_.rectifies || of_.input_type != of_.type; }
  int input_bytes() const { return static_cast<int>(size_of(of_.input_type)); }
  i64 elements() const { return i64{rows_} * width_; }
  int warps() const { return integer(config_, "WARPS"); }

  Kernel kernel(const std::string& name, Config constants, const std::string& file = "") const {
    constants.insert({{"INPUT", type_constant(of_.input_type)},
                      {"OUTPUT", type_constant(of_.output_type)},
                      {"RELU", of_.rectifies ? 1 : 0}});
    return rwkv7_kernel("ffn/kernels/" + (file.empty() ? name : file) + ".cuh", name, of_.type,
                        std::move(constants));
  }

  int union_shared_bytes() const {
    return inbox_bytes(kBand * bands_, columns_, cluster_) + warps() * union_warp_bytes(bands_);
  }

  StreamLayout stream_layout() const {
    const auto rows = static_cast<unsigned>(std::clamp(rows_, kFewestStreamRows, kMostStreamRows));
    return {.rows = static_cast<int>(std::bit_ceil(rows)),
            .columns = columns_,
            .stages = integer(config_, "STAGES"),
            .cluster = cluster_,
            .input_bytes = input_bytes(),
            .tiles_of_parts = part_tiles(is_wide(), of_.type == DType::f16)};
  }

  /// A row-major matrix, in boxes of 64 columns.
  static TensorMap map_of(Ref base, DType type, i64 rows, i64 columns, int box_rows,
                          int swizzle_bytes) {
    const i64 row_bytes = columns * size_of(type);
    return {.base = base,
            .type = type,
            .extents = {columns, rows, 1},
            .stride_bytes = {row_bytes, row_bytes},
            .box = {kTileK, box_rows, 1},
            .swizzle_bytes = swizzle_bytes};
  }

  int prefetched_k() const {
    return std::min((integer(config_, "GUESSED") << 20) / (2 * width_), k_);
  }

  void add(Launch launch) {
    launch.dependent = true;
    plan_.add(of_.stage(), std::move(launch));
  }

  void add_gemm(i64 rows, const Matrices& out, Ref activations) {
    const Matrices weights{.data = kMatrix,
                           .type = of_.type,
                           .row_stride = of_.is_transposed ? k_ : width_,
                           .transposed = of_.is_transposed};
    plan_.add(of_.stage(), product_of(plan_, rows, out, {activations, of_.type, k_}, weights,
                                      integer(config_, "GEMM")));
  }

  Ref reserve_partial() {
    return cluster_ == splits_ ? kOut : plan_.reserve("sums", splits_ * elements() * 4);
  }

  /// The launch comes with a block for each group of rows.
  void add_splits(Launch launch, Ref partial) {
    constexpr i64 kThreads = 128;
    launch.grid.x *= ceil_div(width_, columns_) * splits_;
    launch.cluster = {cluster_};
    add(std::move(launch));
    if (cluster_ == splits_) return;
    add({.kernel = rwkv7_kernel("ffn/kernels/sum_splits.cuh", "sum_splits", of_.output_type, {}),
         .grid = {ceil_div(elements() / 4, kThreads)},
         .block = {kThreads},
         .arguments = {kOut, partial, elements(), splits_}});
  }

  const Projection& of_;
  const Config& config_;
  int rows_;
  int width_;
  int k_;
  int columns_;
  int splits_;
  int cluster_;
  int bands_;
  Plan plan_;
};

}  // namespace

bool Projection::fits(const Config& config, const DeviceInfo& device) const {
  const std::string& algorithm = text(config, "ALGORITHM");
  if (algorithm == "union") return Planner(*this, config).union_fits(device);
  return algorithm != "stream" || Planner(*this, config).stream_fits(device);
}

Plan Projection::plan(const Config& config) const {
  const std::string& algorithm = text(config, "ALGORITHM");
  Planner planner(*this, config);
  if (algorithm == "rows") return std::move(planner).by_rows();
  if (algorithm == "union") return std::move(planner).by_union();
  return algorithm == "stream" ? std::move(planner).streamed() : std::move(planner).dense();
}

}  // namespace hone::rwkv7_op
