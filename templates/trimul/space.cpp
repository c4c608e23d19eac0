#include "templates/trimul/space.hpp"

#include <algorithm>
#include <array>

#include "core/config.hpp"
#include "templates/trimul/fused.hpp"

namespace hone::trimul_op {
namespace {

constexpr std::array kStageCounts = {3, 4, 6, 8, 10, 12, 16, 20};

std::vector<Value> pipelines(const DeviceInfo& device) {
  std::vector<Value> names = {"cp_async"};
  if (device.has_tma()) names.emplace_back("tma");
  if (device.has_wgmma()) names.emplace_back("wgmma");
  return names;
}

// These estimates only rule out configs that would spill heavily; the tuner judges the rest.
bool fits_registers(int needed, int groups) {
  constexpr int kAddressing = 28;
  return needed + kAddressing <= std::min(255, 512 / groups / 8 * 8);
}

bool front_fits_registers(const Sizes& sizes, const Config& config) {
  const int sums = integer(config, "FRONT_CHUNK") / 2;
  const int held = sizes.dim / 4;
  // While the second row is still fp32, the first is already fp16.
  const int needed = integer(config, "FRONT_HOLD_INPUT") != 0 ? held + std::max(sums, held / 2)
                                                              : sums + kSlabDepth / 2;
  return fits_registers(needed, integer(config, "FRONT_GROUPS"));
}

bool back_fits_registers(const Sizes& sizes, const Config& config) {
  const int held = sizes.hidden / 4;
  return fits_registers(held + std::max(integer(config, "BACK_CHUNK") / 2, 2 * held),
                        integer(config, "BACK_GROUPS"));
}

// Any more stages than hold the whole stream would be the same kernel again.
bool has_no_spare_stages(const SlabStream& stream) {
  return std::none_of(kStageCounts.begin(), kStageCounts.end(), [&](int stages) {
    return stages >= stream.loads() && stages < stream.max_stages;
  });
}

bool has_useful_stage_size(const SlabStream& stream) {
  return stream.stage_slabs == 1 ||
         (stream.slabs_per_chunk() % stream.stage_slabs == 0 && !stream.resident());
}

struct Preference {
  const char* parameter;
  std::vector<Value> best_first;
};

/// Sets the parameters to the first values that keep the rules, the earlier ones giving way last.
bool settle(Config& config, std::span<const Preference> preferences,
            const std::vector<Constraint>& rules) {
  if (preferences.empty()) {
    return std::all_of(rules.begin(), rules.end(),
                       [&](const Constraint& rule) { return rule.holds(config); });
  }
  for (const Value& value : preferences.front().best_first) {
    config[preferences.front().parameter] = value;
    if (settle(config, preferences.subspan(1), rules)) return true;
  }
  return false;
}

std::vector<Constraint> front_constraints(const Sizes& sizes, int shared_bytes) {
  return {{"the front fits in shared memory",
           [=](const Config& c) { return front_layout(sizes, c).shared_bytes() <= shared_bytes; }},
          {"the front fits in registers",
           [=](const Config& c) { return front_fits_registers(sizes, c); }},
          {"a stage of several slabs divides a chunk, and is for weights that do not all fit",
           [=](const Config& c) { return has_useful_stage_size(front_layout(sizes, c).stream()); }},
          {"the front has no more stages than its weights fill",
           [=](const Config& c) { return has_no_spare_stages(front_layout(sizes, c).stream()); }}};
}

std::vector<Constraint> back_constraints(const Sizes& sizes, int shared_bytes) {
  return {{"the back fits in shared memory",
           [=](const Config& c) { return back_layout(sizes, c).shared_bytes() <= shared_bytes; }},
          {"the back fits in registers",
           [=](const Config& c) { return back_fits_registers(sizes, c); }},
          {"the back has no more stages than its weights fill",
           [=](const Config& c) { return has_no_spare_stages(back_layout(sizes, c).stream()); }}};
}

}  // namespace

Space make_space(const Sizes& sizes, const DeviceInfo& device) {
  const std::vector<Value> stages(kStageCounts.begin(), kStageCounts.end());
  const char* const pipeline = "the newest instructions that it uses";
  const char* const groups = "groups of four warps in a block; each has a tile of 64 pairs";
  const char* const ring = "stages in the ring of weights";
  Space space{{
      {"PLANES", "", "the type of a, b and t in the workspace", {"f16", "bf16"}, true},
      {"FRONT_PIPELINE", "front", pipeline, pipelines(device)},
      {"FRONT_GROUPS", "front", groups, {1, 2, 3, 4}},
      {"FRONT_CHUNK", "front", "projections computed at a time", {64, 128}},
      {"FRONT_STAGES", "front", ring, stages},
      {"FRONT_STAGE_SLABS", "front", "slabs of 64 columns in each stage", {1, 2, 3, 6}},
      {"FRONT_HOLD_INPUT", "front", "keep x in registers, or read it for each chunk", {0, 1}},
      {"FRONT_PREFETCH", "front", "chunks of notice that L2 gets of the next x", {0, 1, 2, 4}},
      {"GEMM_ALGORITHM", "contraction", "a rank among cuBLASLt's suggestions", {0, 1, 2, 3, 4, 5}},
      {"BACK_PIPELINE", "back", pipeline, pipelines(device)},
      {"BACK_GROUPS", "back", groups, {1, 2, 3, 4}},
      {"BACK_CHUNK", "back", "columns of y computed at a time", {64, 128}},
      {"BACK_STAGES", "back", ring, stages},
      {"BACK_PREFETCH", "back", "ask for the next tile's gates in L2", {0, 1}},
  }};
  for (const auto constraints : {front_constraints, back_constraints}) {
    for (Constraint& constraint : constraints(sizes, device.shared_bytes_per_block)) {
      space.constraints.push_back(std::move(constraint));
    }
  }
  return space;
}

Config make_default_config(const Sizes& sizes, const DeviceInfo& device) {
  // Without wgmma the weights pass through registers too, which leaves no room for a third group,
  // nor for large chunks beside wide rows. TMA alone gains little.
  const bool has_wgmma = device.has_wgmma();
  const Value pipeline = has_wgmma ? "wgmma" : "cp_async";
  const int most_groups = has_wgmma ? 3 : 2;
  const int front_chunk = has_wgmma || sizes.dim <= 256 ? 128 : 64;
  // A deeper ring gains little, and takes its room from L1.
  const std::vector<Value> stages = {6, 4, 3};

  Config config = {{"PLANES", "f16"},     {"FRONT_PIPELINE", pipeline},
                   {"FRONT_PREFETCH", 4}, {"FRONT_STAGE_SLABS", 1},
                   {"GEMM_ALGORITHM", 0}, {"BACK_PIPELINE", pipeline},
                   {"BACK_PREFETCH", 0}};
  const std::vector<Preference> front = {{"FRONT_HOLD_INPUT", {1, 0}},
                                         {"FRONT_GROUPS", {most_groups, 2}},
                                         {"FRONT_CHUNK", {front_chunk, 64}},
                                         {"FRONT_STAGES", stages}};
  const std::vector<Preference> back = {
      {"BACK_GROUPS", {most_groups, 2}}, {"BACK_CHUNK", {128, 64}}, {"BACK_STAGES", stages}};
  settle(config, front, front_constraints(sizes, device.shared_bytes_per_block));
  settle(config, back, back_constraints(sizes, device.shared_bytes_per_block));
  return config;
}

}  // namespace hone::trimul_op
