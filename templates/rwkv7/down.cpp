#include "templates/rwkv7/down.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/config.hpp"
#include "templates/rwkv7/down_layout.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Ref kOut{0}, kInput{1}, kValue{2};
constexpr int kMostBands = 4;
constexpr int kRegistersOfABlock = 64 << 10;

constexpr int kMostRowsOfWideBlocks = 128;

// Past these another algorithm is many times faster, so a neighbour must not lend them.
constexpr double kMostActiveRows = 1;
constexpr i64 kMostSingleRows = 16;
constexpr i64 kMostUnionRows = 64;

/// Below this the rows share few of their non-zeros.
constexpr double kFewActiveRows = 0.5;
/// Larger clusters cannot use every SM, unless two blocks fit on one.
constexpr i64 kPairOfBlocks = 2;

/// The mean number of rows that are not zero at a place.
double active_rows(const Sizes& sizes) { return static_cast<double>(sizes.rows()) * sizes.density; }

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
        warps_(integer(config, "WARPS")),
        splits_(integer(config, "SPLITS")),
        cluster_(text(config, "SUM") == "cluster" ? splits_ : 1),
        bands_(static_cast<int>(std::min<i64>(ceil_div(rows_, kBand), kMostBands))) {}

  /// The sums, three spans of inputs, two of values, the operands of a product, and addresses.
  bool union_fits(const DeviceInfo& device) const {
    const int registers = bands_ * (16 + 6 * static_cast<int>(size_of(down_.input_type))) + 64 + 20;
    return registers * 32 * warps_ <= kRegistersOfABlock &&
           union_shared_bytes() <= device.shared_bytes_per_block;
  }

  Plan by_rows() && {
    const Ref partial = reserve_partial();
    add_splits(
        {.kernel = kernel("down_rows", {{"CLUSTER", cluster_},
                                        {"COLUMNS", columns_},
                                        {"WARPS", warps_},
                                        {"IN_FLIGHT", config_.at("IN_FLIGHT")}}),
         .grid = {rows_},
         .block = {i64{32} * warps_},
         .shared_bytes = inbox_bytes(1, columns_, cluster_) + warps_ * rows_warp_bytes(columns_),
         .arguments = {kOut, partial, kInput, kValue, rows_, channels_, depth_, splits_}},
        partial);
    return std::move(plan_);
  }

  Plan by_union() && {
    const Ref partial = reserve_partial();
    add_splits(
        {.kernel = kernel(
             "down_union",
             {{"CLUSTER", cluster_}, {"COLUMNS", columns_}, {"BANDS", bands_}, {"WARPS", warps_}}),
         .grid = {ceil_div(rows_, i64{kBand} * bands_)},
         .block = {i64{32} * warps_},
         .shared_bytes = union_shared_bytes(),
         .arguments = {kOut, partial, kInput, kValue, rows_, channels_, depth_, splits_,
                       guessed_rows()}},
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
    const Ref scales = plan_.reserve("scales", i64{rows_} * kScaledRowBytes);
    const Ref sums = plan_.reserve("sums", sizes_.elements() * 4);
    plan_.add("down", Launch{.kernel = kernel("scale_rows", {}, "down_dense"),
                             .grid = {rows_},
                             .block = {rows_ > kMostRowsOfWideBlocks ? 256 : 1024},
                             .arguments = {scaled, scales, kInput, depth_},
                             .dependent = true});
    plan_.add("down", product_of(plan_, rows_, {sums, DType::f32, channels_},
                                 {scaled, sizes_.type, depth_}, value, algorithm));
    plan_.add("down", Launch{.kernel = kernel("restore_rows", {}, "down_dense"),
                             .grid = {rows_ * ceil_div(sizes_.channels, kDenseBlockColumns)},
                             .block = {kDenseBlockColumns / 4},
                             .arguments = {kOut, sums, scales, kInput, kValue, channels_, depth_},
                             .dependent = true});
    return std::move(plan_);
  }

 private:
  Kernel kernel(const std::string& name, Config constants, const std::string& file = "") const {
    constants.insert(
        {{"INPUT", type_constant(down_.input_type)}, {"RELU", down_.rectifies ? 1 : 0}});
    return rwkv7_kernel((file.empty() ? name : file) + ".cuh", name, sizes_.type,
                        std::move(constants));
  }

  int union_shared_bytes() const {
    return inbox_bytes(kBand * bands_, columns_, cluster_) + warps_ * union_warp_bytes(bands_);
  }

  int guessed_rows() const {
    return std::min((integer(config_, "GUESSED") << 20) / (2 * channels_), depth_);
  }

  Ref reserve_partial() {
    return cluster_ == splits_ ? kOut : plan_.reserve("sums", splits_ * sizes_.elements() * 4);
  }

  /// The launch comes with a block for each group of rows.
  void add_splits(Launch launch, Ref partial) {
    launch.grid.x *= ceil_div(channels_, columns_) * splits_;
    launch.cluster = {cluster_};
    launch.dependent = true;
    plan_.add("down", std::move(launch));
    if (cluster_ < splits_) add_sum(partial);
  }

  void add_sum(Ref partial) {
    constexpr i64 kThreads = 128;
    plan_.add("down",
              Launch{.kernel = rwkv7_kernel("sum_splits.cuh", "sum_splits", sizes_.type, {}),
                     .grid = {ceil_div(sizes_.elements() / 4, kThreads)},
                     .block = {kThreads},
                     .arguments = {kOut, partial, sizes_.elements(), splits_},
                     .dependent = true});
  }

  const DownProjection& down_;
  const Sizes& sizes_;
  const Config& config_;
  int rows_;
  int channels_;
  int depth_;
  int columns_;
  int warps_;
  int splits_;
  int cluster_;
  int bands_;
  Plan plan_;
};

/// The most that leave each block an SM of its own.
i64 splits_for(i64 blocks, const DeviceInfo& device) {
  const auto room = static_cast<std::uint64_t>(device.sm_count / blocks);
  return std::clamp<i64>(static_cast<i64>(std::bit_floor(room)), 1, kLargestCluster);
}

Config default_by_rows(const Sizes& sizes, const DeviceInfo& device) {
  const i64 columns = sizes.elements() > i64{64} * device.sm_count ? 128 : 64;
  const i64 splits = splits_for(sizes.rows() * ceil_div(sizes.channels, columns), device);
  const bool has_small_blocks = splits > kPairOfBlocks;
  Config config = DownProjection::dense_config();
  config["ALGORITHM"] = "rows";
  config["COLUMNS"] = columns;
  config["SPLITS"] = has_small_blocks ? i64{kLargestCluster} : splits;
  config["SUM"] = splits > 1 && device.has_clusters() ? "cluster" : "kernel";
  config["WARPS"] = has_small_blocks ? 8 : 16;
  config["IN_FLIGHT"] = has_small_blocks ? 8 : 12;
  return config;
}

Config default_by_union(const DownProjection& down, const DeviceInfo& device) {
  const i64 channels = down.sizes.channels;
  const i64 columns = splits_for(channels / 64, device) > kPairOfBlocks && channels > 64 ? 128 : 64;
  const i64 splits = splits_for(ceil_div(channels, columns), device);
  Config config = DownProjection::dense_config();
  config["ALGORITHM"] = "union";
  config["COLUMNS"] = columns;
  config["SPLITS"] = splits;
  config["SUM"] = splits == kPairOfBlocks && device.has_clusters() ? "cluster" : "kernel";
  config["GUESSED"] = active_rows(down.sizes) < kFewActiveRows ? 0 : 4;
  for (const int warps : {16, 12, 8}) {
    config["WARPS"] = warps;
    if (DownPlanner(down, config).union_fits(device)) break;
  }
  return config;
}

}  // namespace

Space DownProjection::space(const DeviceInfo& device) const {
  std::vector<Value> algorithms = {"dense"};
  if (sizes.rows() <= kMostUnionRows) algorithms.emplace_back("union");
  if (sizes.rows() <= kMostSingleRows && active_rows(sizes) <= kMostActiveRows)
    algorithms.emplace_back("rows");
  std::vector<Value> sums = {"kernel"};
  if (device.has_clusters()) sums.emplace_back("cluster");

  const auto fits = [*this, device](const Config& config) {
    return text(config, "ALGORITHM") != "union" || DownPlanner(*this, config).union_fits(device);
  };
  const auto is_sparse = with_algorithm({"union", "rows"});
  // Dependent launches cannot be timed apart from what they follow, so these have no stage.
  return {
      {{"ALGORITHM", "",
        "cuBLAS; tensor cores over the union of the rows' non-zeros; or each row's own",
        algorithms},
       {"GUESSED",
        "",
        "MiB of value that are asked for before the input is there",
        {0, 2, 4, 8, 16},
        false,
        with_algorithm({"union"})},
       {"SPLITS",
        "",
        "parts of the depth that are read at once",
        {1, 2, 4, 8, 16, 32},
        false,
        is_sparse},
       {"COLUMNS", "", "for each block", {64, 128, 256}, false, is_sparse},
       {"SUM", "", "what adds the splits", sums, false, is_sparse},
       {"IN_FLIGHT", "", "loads of each thread", {4, 8, 12, 16}, false, with_algorithm({"rows"})},
       {"WARPS", "", "in a block", {8, 12, 16}, false, is_sparse},
       Parameter::gemm_rank("GEMM", "", 8, with_algorithm({"dense"}))},
      {{"a cluster has 2 to 8 blocks",
        [](const Config& config) {
          const int splits = integer(config, "SPLITS");
          return text(config, "SUM") != "cluster" || (splits > 1 && splits <= kLargestCluster);
        }},
       {"the union fits registers and shared memory", fits}}};
}

Config DownProjection::default_config(const DeviceInfo& device) const {
  Config config = dense_config();
  if (active_rows(sizes) < kFewActiveRows && sizes.rows() <= kMostSingleRows) {
    config = default_by_rows(sizes, device);
  } else if (sizes.rows() <= i64{kMostBands} * kBand) {
    config = default_by_union(*this, device);
  }
  return space(device).contains(config) ? config : dense_config();
}

Config DownProjection::dense_config() {
  return {{"ALGORITHM", "dense"}, {"GUESSED", 0},   {"SPLITS", 1}, {"COLUMNS", 64},
          {"SUM", "kernel"},      {"IN_FLIGHT", 4}, {"WARPS", 8},  {"GEMM", 0}};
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
