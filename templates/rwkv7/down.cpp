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

constexpr int kGuessingBlocks = 64;
constexpr int kMostRowsOfWideBlocks = 128;

// Past these another algorithm is many times faster, so a neighbour must not lend them.
constexpr double kMostRowsTimesDensity = 1;
constexpr i64 kMostSingleRows = 16;
constexpr i64 kMostUnionRows = 64;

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
        bands_(static_cast<int>(std::min<i64>(ceil_div(rows_, kBand), kMostBands))) {}

  /// The warps' sums take the place of the list.
  int union_shared_bytes() const {
    const int rows = kBand * bands_;
    const int warps = integer(config_, "WARPS");
    return inbox_bytes(rows, columns_, cluster_) +
           std::max(union_places(depth_, splits_) * 2 * (rows + 1) + union_tally_bytes(warps),
                    warps * rows * kWarpColumns * 4);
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

    add_splits({.kernel = kernel("down_union", {{"CLUSTER", cluster_},
                                                {"COLUMNS", columns_},
                                                {"BANDS", bands_},
                                                {"WARPS", config_.at("WARPS")}}),
                .grid = {ceil_div(rows_, i64{kBand} * bands_)},
                .block = {i64{32} * integer(config_, "WARPS")},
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
    const Ref factors = plan_.reserve("factors", i64{rows_} * 4);
    const Ref sums = plan_.reserve("sums", sizes_.elements() * 4);
    plan_.add("down", Launch{.kernel = kernel("scale_rows", {}, "down_ends"),
                             .grid = {rows_ + (guessed_rows() > 0 ? kGuessingBlocks : 0)},
                             .block = {rows_ > kMostRowsOfWideBlocks ? 256 : 1024},
                             .arguments = {scaled, factors, kInput, kValue, rows_, channels_,
                                           depth_, splits_, guessed_rows()},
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

  /// In each split.
  int guessed_rows() const {
    return std::min((integer(config_, "GUESSED") << 20) / (2 * channels_ * splits_),
                    depth_ / splits_);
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
    if (cluster_ < splits_) add_sum(partial, splits_, std::nullopt);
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
            union_places(static_cast<int>(sizes.ffn), integer(config, "SPLITS")) <=
                32 * kPlacesForEachThread * integer(config, "WARPS"));
  };
  const auto is_sparse = with_algorithm({"union", "rows"});
  const auto is_union = with_algorithm({"union"});
  const auto guesses = rectifies ? with_algorithm({"union", "dense"}) : is_union;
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
        guesses},
       {"SPLITS",
        "",
        "parts of the depth that are read at once",
        {1, 2, 4, 8, 16, 32},
        false,
        [=](const Config& config) {
          return is_sparse(config) || (guesses(config) && integer(config, "GUESSED") > 0);
        }},
       {"COLUMNS", "", "for each block", {64, 128, 256}, false, is_sparse},
       {"SUM", "", "what adds the splits", sums, false, is_sparse},
       {"IN_FLIGHT", "", "loads of each thread", {4, 8, 12, 16}, false, with_algorithm({"rows"})},
       {"WARPS", "", "in a block", {4, 8, 16}, false, is_union},
       Parameter::gemm_rank("GEMM", "", 8, with_algorithm({"dense"}))},
      {{"a cluster has 2 to 8 blocks",
        [](const Config& config) {
          const int splits = integer(config, "SPLITS");
          return text(config, "SUM") != "cluster" || (splits > 1 && splits <= kLargestCluster);
        }},
       {"a block can list its part of the depth", fits}}};
}

Config DownProjection::default_config(const DeviceInfo& device) const {
  const i64 rows = sizes.rows();
  const double active_rows = static_cast<double>(rows) * sizes.density;
  Config config = dense_config();
  if (active_rows < 0.3 && rows <= kMostSingleRows) {
    // About two blocks for each SM.
    const i64 room = 2 * i64{device.sm_count} / (rows * sizes.channels / 64);
    const i64 splits =
        std::clamp<i64>(static_cast<i64>(std::bit_floor<std::uint64_t>(room)), 1, kLargestCluster);
    config["ALGORITHM"] = "rows";
    config["SPLITS"] = splits;
    config["SUM"] = splits > 1 && device.has_clusters() ? "cluster" : "kernel";
    config["IN_FLIGHT"] = splits > 2 ? 8 : 12;
  } else if (rows <= 2 * i64{kBand}) {
    // Large clusters cannot use every SM, so a kernel adds the splits.
    config["ALGORITHM"] = "union";
    config["GUESSED"] = active_rows > 0.4 ? 8 : 0;
    config["SPLITS"] = sizes.ffn > 32768 ? 32 : sizes.ffn > 16384 ? 16 : 8;
    config["COLUMNS"] = sizes.channels < 4096 || rows <= kBand ? 128 : 256;
    config["WARPS"] = 16;
  } else if (rectifies && rows <= kMostUnionRows) {
    config["GUESSED"] = 8;
  }
  return space(device).contains(config) ? config : dense_config();
}

Config DownProjection::dense_config() {
  return {{"ALGORITHM", "dense"}, {"GUESSED", 0},   {"SPLITS", 1}, {"COLUMNS", 64},
          {"SUM", "kernel"},      {"IN_FLIGHT", 4}, {"WARPS", 4},  {"GEMM", 0}};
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
