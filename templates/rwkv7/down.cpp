#include "templates/rwkv7/down.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/config.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Ref kOut{0}, kInput{1}, kValue{2};
constexpr int kMostBands = 8;
constexpr int kLargestCluster = 8;

// Past these another algorithm is many times faster, so a neighbour must not lend them.
constexpr double kMostRowsTimesDensity = 1;
constexpr i64 kMostSingleRows = 16;
constexpr i64 kMostUnionRows = 256;

/// Whether the algorithm is one of these.
std::function<bool(const Config&)> with_algorithm(std::vector<Value> names) {
  return [names = std::move(names)](const Config& config) {
    return std::find(names.begin(), names.end(), config.at("ALGORITHM")) != names.end();
  };
}

class DownPlanner {
 public:
  DownPlanner(const DownProjection& down, const Config& config)
      : down_(down),
        sizes_(down.sizes),
        config_(config),
        rows_(static_cast<int>(sizes_.rows())),
        channels_(static_cast<int>(sizes_.channels)),
        depth_(static_cast<int>(sizes_.ffn)),
        columns_(integer(config, "COLUMNS")),
        splits_(integer(config, "SPLITS")),
        cluster_(text(config, "SUM") == "cluster" ? splits_ : 1),
        bands_(std::min(static_cast<int>(std::bit_ceil<unsigned>(ceil_div(rows_, kBand))),
                        kMostBands)) {}

  int union_shared_bytes() const {
    return inbox_bytes(kBand * bands_, columns_, cluster_) +
           union_sum_bytes(integer(config_, "WARPS")) +
           4 * static_cast<int>(ceil_div(ceil_div(depth_, 32), splits_));
  }
  Plan by_rows() && {
    const Ref partial = reserve_partial();
    add_splits({.kernel = kernel("down_rows", {{"CLUSTER", cluster_},
                                               {"COLUMNS", columns_},
                                               {"IN_FLIGHT", config_.at("IN_FLIGHT")}}),
                .grid = {rows_},
                .block = {kRowThreads},
                .shared_bytes = inbox_bytes(1, columns_, cluster_) + rows_shared_bytes(columns_),
                .arguments = {kOut, partial, kInput, kValue, rows_, channels_, depth_, splits_}},
               partial);
    return std::move(plan_);
  }

  Plan by_union() && {
    const Ref partial = reserve_partial();
    const int ahead = integer(config_, "AHEAD") * 1024 / (columns_ * size_of(sizes_.type));
    add_splits({.kernel = kernel("down_union", {{"CLUSTER", cluster_},
                                                {"COLUMNS", columns_},
                                                {"BANDS", bands_},
                                                {"WARPS", config_.at("WARPS")}}),
                .grid = {ceil_div(rows_, i64{kBand} * bands_)},
                .block = {i64{32} * integer(config_, "WARPS")},
                .shared_bytes = union_shared_bytes(),
                .arguments = {kOut, partial, kInput, kValue, rows_, channels_, depth_, splits_,
                              ahead, integer(config_, "GUESSES")}},
               partial);
    return std::move(plan_);
  }

  Plan dense() && {
    const Matrices value{kValue, sizes_.type, channels_};
    const int algorithm = integer(config_, "GEMM");
    if (!down_.rectifies) {
      plan_.add("down", product_of(plan_, rows_, {kOut, sizes_.type, channels_},
                                   {kInput, sizes_.type, depth_}, value, algorithm));
      return std::move(plan_);
    }
    const Ref scaled = plan_.reserve("activations", i64{rows_} * depth_ * size_of(sizes_.type));
    const Ref factors = plan_.reserve("factors", i64{rows_} * 4);
    const Ref sums = plan_.reserve("sums", sizes_.elements() * 4);
    plan_.add("down", Launch{.kernel = kernel("scale_rows", {}, "down_ends"),
                             .grid = {rows_},
                             .block = {kRowThreads},
                             .arguments = {scaled, factors, kInput, depth_},
                             .dependent = true});
    plan_.add("down", product_of(plan_, rows_, {sums, DType::f32, channels_},
                                 {scaled, sizes_.type, depth_}, value, algorithm));
    add_sum(sums, 1, factors);
    return std::move(plan_);
  }

 private:
  Kernel kernel(const std::string& name, Config constants, const std::string& file = "") const {
    constants.insert(
        {{"INPUT", type_constant(down_.input_type)}, {"RELU", down_.rectifies ? 1 : 0}});
    return rwkv7_kernel((file.empty() ? name : file) + ".cuh", name, sizes_.type,
                        std::move(constants));
  }

  Ref reserve_partial() {
    return cluster_ > 1 ? kOut : plan_.reserve("sums", splits_ * sizes_.elements() * 4);
  }

  /// The launch comes with a block for each group of rows.
  void add_splits(Launch launch, Ref partial) {
    launch.grid.x *= ceil_div(channels_, columns_) * splits_;
    launch.cluster = {cluster_};
    launch.dependent = true;
    plan_.add("down", std::move(launch));
    if (cluster_ == 1) add_sum(partial, splits_, std::nullopt);
  }

  void add_sum(Ref partial, int splits, std::optional<Ref> factors) {
    constexpr i64 kThreads = 128;
    plan_.add("down", Launch{.kernel = kernel("sum_splits", {}, "down_ends"),
                             .grid = {ceil_div(sizes_.elements() / 4, kThreads)},
                             .block = {kThreads},
                             .arguments = {kOut, partial, factors.value_or(partial),
                                           sizes_.elements(), channels_, splits, factors ? 1 : 0},
                             .dependent = true});
  }

  const DownProjection& down_;
  const Sizes& sizes_;
  const Config& config_;
  int rows_;
  int channels_;
  int depth_;
  int columns_;
  int splits_;
  int cluster_;
  int bands_;
  Plan plan_;
};

}  // namespace

Gemm product_of(Plan& plan, i64 rows, const Matrices& c, const Matrices& a, const Matrices& b,
                int algorithm) {
  constexpr i64 kScratchBytes = 8 << 20;
  return {.m = rows,
          .n = c.row_stride,
          .k = a.row_stride,
          .a = a,
          .b = b,
          .c = c,
          .algorithm = algorithm,
          .scratch = plan.reserve("cuBLAS", kScratchBytes),
          .scratch_bytes = kScratchBytes};
}

Space DownProjection::space(const DeviceInfo& device) const {
  std::vector<Value> algorithms = {"dense"};
  if (sizes.rows() <= kMostUnionRows) algorithms.emplace_back("union");
  if (sizes.rows() <= kMostSingleRows &&
      static_cast<double>(sizes.rows()) * sizes.density <= kMostRowsTimesDensity)
    algorithms.emplace_back("rows");
  std::vector<Value> sums = {"kernel"};
  if (device.has_clusters()) sums.emplace_back("cluster");

  const auto fits = [*this, device](const Config& config) {
    return text(config, "ALGORITHM") != "union" ||
           (DownPlanner(*this, config).union_shared_bytes() <= device.shared_bytes_per_block &&
            (integer(config, "WARPS") <= 8 || sizes.rows() <= kBand * kMostBands / 2));
  };
  const auto is_sparse = with_algorithm({"union", "rows"});
  const auto is_union = with_algorithm({"union"});
  // Dependent launches cannot be timed apart from what they follow, so these have no stage.
  return {
      {{"ALGORITHM", "",
        "cuBLAS; tensor cores over the union of the rows' non-zeros; or each row's own",
        algorithms},
       {"SPLITS", "", "blocks that share the depth", {2, 4, 8, 16, 32}, false, is_sparse},
       {"COLUMNS", "", "for each block", {64, 128, 256}, false, is_sparse},
       {"SUM", "", "what adds the splits", sums, false, is_sparse},
       {"IN_FLIGHT", "", "loads of each thread", {4, 8, 12, 16}, false, with_algorithm({"rows"})},
       {"WARPS", "", "in a block", {4, 8, 16}, false, is_union},
       {"AHEAD",
        "",
        "KiB of value that a block asks for ahead of its use",
        {32, 64, 128, 256},
        false,
        is_union},
       {"GUESSES",
        "",
        "it asks for the first of them before it sees the input",
        {0, 1},
        false,
        is_union},
       {"GEMM",
        "",
        "the rank of cuBLAS's algorithm",
        {0, 1, 2, 3},
        false,
        with_algorithm({"dense"})}},
      {{"a cluster has at most 8 blocks",
        [](const Config& config) {
          return text(config, "SUM") != "cluster" || integer(config, "SPLITS") <= kLargestCluster;
        }},
       {"a block fits shared memory and registers", fits}}};
}

Config DownProjection::default_config(const DeviceInfo& device) const {
  const double active_rows = static_cast<double>(sizes.rows()) * sizes.density;
  const bool is_few = active_rows < 0.3 && sizes.rows() <= kMostSingleRows;
  const Space all = space(device);
  Config config = all.settled({{"ALGORITHM", is_few ? "rows" : "union"},
                               {"SPLITS", 8},
                               {"COLUMNS", sizes.channels < 4096 || sizes.rows() == 1 ? 128 : 256},
                               {"SUM", device.has_clusters() ? "cluster" : "kernel"},
                               {"IN_FLIGHT", 8},
                               {"WARPS", 8},
                               {"AHEAD", 128},
                               {"GUESSES", active_rows > 0.9 ? 1 : 0},
                               {"GEMM", 0}});
  return sizes.rows() <= kBand * kMostBands / 2 && all.contains(config) ? config : dense_config();
}

Config DownProjection::dense_config() {
  return {{"ALGORITHM", "dense"}, {"SPLITS", 2},    {"COLUMNS", 64},
          {"SUM", "kernel"},      {"IN_FLIGHT", 4}, {"WARPS", 4},
          {"AHEAD", 32},          {"GUESSES", 0},   {"GEMM", 0}};
}

Plan DownProjection::plan(const Config& config) const {
  const std::string& algorithm = text(config, "ALGORITHM");
  DownPlanner planner(*this, config);
  if (algorithm == "rows") return std::move(planner).by_rows();
  return algorithm == "union" ? std::move(planner).by_union() : std::move(planner).dense();
}

// Each row of value that any row needs is read once.
StageCost DownProjection::cost() const {
  const auto rows = static_cast<double>(sizes.rows());
  const auto weights = static_cast<double>(sizes.ffn * sizes.channels);
  const double needed = 1 - std::pow(1 - sizes.density, rows);
  return {"down", 2 * (needed * weights + rows * static_cast<double>(sizes.ffn + sizes.channels)),
          2 * rows * weights * sizes.density};
}

}  // namespace hone::rwkv7_op
