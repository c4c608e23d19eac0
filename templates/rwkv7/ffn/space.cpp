// What can be chosen for a projection, and what is chosen by default.
#include "templates/rwkv7/ffn/projection.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/config.hpp"
#include "templates/rwkv7/ffn/kernels/layout.hpp"

namespace hone::rwkv7_op {
namespace {

// Past these another algorithm is many times faster, so a neighbour must not lend them.
constexpr double kMostActiveRows = 1;
constexpr i64 kMostSingleRows = 16;
constexpr i64 kMostUnionRows = 64;

/// Below this the rows share few of their non-zeros.
constexpr double kFewActiveRows = 0.5;
/// Above this, skipping weights saves less than it costs, even though real rows share non-zeros.
constexpr double kNearlyAll = 0.99;
/// Larger clusters cannot use every SM, unless two blocks fit on one.
constexpr i64 kPairOfBlocks = 2;

/// The mean number of rows that are not zero at a k index.
double active_rows(const Projection& of) { return static_cast<double>(of.rows) * of.density; }

/// The share of the weights that meet a non-zero.
double needed_share(const Projection& of) { return 1 - std::pow(1 - of.density, of.rows); }

/// Whether the algorithm is one of these.
std::function<bool(const Config&)> with_algorithm(std::vector<Value> names) {
  return [names = std::move(names)](const Config& config) {
    return std::find(names.begin(), names.end(), config.at("ALGORITHM")) != names.end();
  };
}

std::vector<Value> algorithms_for(const Projection& of, const DeviceInfo& device) {
  std::vector<Value> algorithms = {"dense"};
  if (device.has_wgmma() && of.rows <= kMostStreamRows) algorithms.emplace_back("stream");
  if (of.is_transposed) return algorithms;
  if (of.rows <= kMostUnionRows) algorithms.emplace_back("union");
  if (of.rows <= kMostSingleRows && active_rows(of) <= kMostActiveRows)
    algorithms.emplace_back("rows");
  return algorithms;
}

/// The most that leave each block an SM of its own.
i64 splits_for(i64 blocks, const DeviceInfo& device) {
  const auto room = static_cast<std::uint64_t>(device.sm_count / blocks);
  return std::clamp<i64>(static_cast<i64>(std::bit_floor(room)), 1, kLargestCluster);
}

Config default_by_rows(const Projection& of, const DeviceInfo& device) {
  const i64 columns = of.rows * of.width > i64{64} * device.sm_count ? 128 : 64;
  const i64 splits = splits_for(of.rows * ceil_div(of.width, columns), device);
  const bool has_small_blocks = splits > kPairOfBlocks;
  Config config = of.dense_config();
  config["ALGORITHM"] = "rows";
  config["COLUMNS"] = columns;
  config["SPLITS"] = has_small_blocks ? i64{kLargestCluster} : splits;
  config["SUM"] = splits > 1 && device.has_clusters() ? "cluster" : "kernel";
  config["WARPS"] = has_small_blocks ? 8 : 16;
  config["IN_FLIGHT"] = has_small_blocks ? 8 : 12;
  return config;
}

Config default_by_union(const Projection& of, const DeviceInfo& device) {
  // Wide blocks halve the splits to add up, unless they would leave SMs without a block.
  const i64 narrow_splits = splits_for(ceil_div(of.width, 64), device);
  const i64 columns = narrow_splits > kPairOfBlocks && narrow_splits < kLargestCluster ? 128 : 64;
  const i64 splits = splits_for(ceil_div(of.width, columns), device);
  const bool has_spare_sms = 4 * splits * ceil_div(of.width, columns) <= 3 * i64{device.sm_count};
  const bool is_clustered =
      device.has_clusters() && (splits == kPairOfBlocks || (splits > 1 && has_spare_sms));
  Config config = of.dense_config();
  config["ALGORITHM"] = "union";
  config["COLUMNS"] = columns;
  config["SPLITS"] = splits;
  config["SUM"] = is_clustered ? "cluster" : "kernel";
  config["GUESSED"] = active_rows(of) < kFewActiveRows ? 0 : 4;
  // A short part of K gives many warps too little to do.
  for (int warps = splits <= kPairOfBlocks ? 16 : is_clustered ? 12 : 8; warps >= 8; warps -= 4) {
    config["WARPS"] = warps;
    if (of.fits(config, device)) break;
  }
  return config;
}

Config default_streamed(const Projection& of, const DeviceInfo& device) {
  const bool is_tall = of.rows > kMostStreamRows / 2;
  const i64 needed_splits = splits_for(ceil_div(of.width, 128), device);
  // Every block converts all its rows. Where a kernel adds the splits anyway, wide ones share that.
  const bool is_wide = is_tall && needed_splits > kPairOfBlocks;
  // Two blocks of few rows share an SM, and fill each other's waits.
  const bool is_paired = !is_tall && needed_splits == 1;
  const i64 columns = is_wide ? 256 : 128;
  const i64 splits = is_paired ? kPairOfBlocks : splits_for(ceil_div(of.width, columns), device);
  Config config = of.dense_config();
  config["ALGORITHM"] = "stream";
  config["COLUMNS"] = columns;
  config["SPLITS"] = splits;
  config["SUM"] = splits == kPairOfBlocks ? "cluster" : "kernel";
  config["GUESSED"] = 8;
  config["STAGES"] = is_wide || is_paired ? 2 : 4;
  config["CONVERTERS"] = needed_splits > kPairOfBlocks ? 256 : 128;
  return config;
}

}  // namespace

Projection Projection::down(const Sizes& sizes, DType input_type, bool rectifies) {
  return {.rows = sizes.rows(),
          .k = sizes.ffn,
          .width = sizes.channels,
          .type = sizes.type,
          .input_type = input_type,
          .output_type = sizes.type,
          .density = sizes.density,
          .rectifies = rectifies};
}

// The pre-activations stay in fp32, since squaring doubles their rounding error.
Projection Projection::up(const Sizes& sizes, DType input_type) {
  return {.rows = sizes.rows(),
          .k = sizes.channels,
          .width = sizes.ffn,
          .type = sizes.type,
          .input_type = input_type,
          .output_type = DType::f32,
          .is_transposed = true};
}

Space Projection::space(const DeviceInfo& device) const {
  std::vector<Value> sums = {"kernel"};
  if (device.has_clusters()) sums.emplace_back("cluster");
  const auto is_own = with_algorithm({"stream", "union", "rows"});
  // Launches with PDL cannot be timed apart from what they follow, so these have no stage.
  Space space{
      {{"ALGORITHM", "",
        "cuBLAS; wgmma; tensor cores over the union of the rows' non-zeros; or each row's own",
        algorithms_for(*this, device)},
       {"GUESSED",
        "",
        "MiB of the weights that are asked for before the input is there",
        {0, 2, 4, 8, 16},
        false,
        with_algorithm({"stream", "union"})},
       {"SPLITS",
        "",
        "split-K: parts of K that are read at once",
        {1, 2, 4, 8, 16, 32},
        false,
        is_own},
       {"COLUMNS", "", "for each block", {64, 128, 256}, false, is_own},
       {"SUM", "", "what adds the splits", sums, false, is_own},
       {"STAGES", "", "in shared memory", {2, 3, 4, 6}, false, with_algorithm({"stream"})},
       {"CONVERTERS",
        "",
        "threads that split the activations",
        {128, 256},
        false,
        with_algorithm({"stream"})},
       Parameter::gemm_rank("GEMM", "", 8, with_algorithm({"dense"}))},
      {{"a cluster has 2 to 8 blocks",
        [](const Config& config) {
          const int splits = integer(config, "SPLITS");
          return text(config, "SUM") != "cluster" || (splits > 1 && splits <= kLargestCluster);
        }},
       {"a block fits registers and shared memory",
        [*this, device](const Config& config) { return fits(config, device); }}}};
  if (is_transposed) return space;
  space.parameters.insert(
      space.parameters.end(),
      {{"IN_FLIGHT", "", "loads of each thread", {4, 8, 12, 16}, false, with_algorithm({"rows"})},
       {"WARPS", "", "in a block", {8, 12, 16}, false, with_algorithm({"union", "rows"})}});
  return space;
}

Config Projection::default_config(const DeviceInfo& device) const {
  const bool may_skip = !is_transposed;
  const bool may_stream = device.has_wgmma() && rows <= kMostStreamRows;
  Config config = dense_config();
  if (may_skip && active_rows(*this) < kFewActiveRows && rows <= kMostSingleRows) {
    config = default_by_rows(*this, device);
  } else if (may_stream && (needed_share(*this) > kNearlyAll || rows > i64{kMostBands} * kBand)) {
    config = default_streamed(*this, device);
  } else if (may_skip && rows <= i64{kMostBands} * kBand) {
    config = default_by_union(*this, device);
  }
  return space(device).contains(config) ? config : dense_config();
}

Config Projection::dense_config() const {
  Config config = {{"ALGORITHM", "dense"}, {"GUESSED", 0}, {"SPLITS", 1}, {"COLUMNS", 64},
                   {"SUM", "kernel"},      {"STAGES", 2},  {"GEMM", 0},   {"CONVERTERS", 128}};
  if (!is_transposed) config.insert({{"IN_FLIGHT", 4}, {"WARPS", 8}});
  return config;
}

// Each weight that any row needs is read once.
StageCost Projection::cost() const {
  const auto weights = static_cast<double>(k * width);
  return {stage(), 2 * (needed_share(*this) * weights + static_cast<double>(rows * (k + width))),
          2 * active_rows(*this) * weights};
}

}  // namespace hone::rwkv7_op
