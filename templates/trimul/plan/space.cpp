#include "templates/trimul/plan/space.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "core/config.hpp"
#include "templates/trimul/plan/cuts.hpp"
#include "templates/trimul/plan/resources.hpp"

namespace hone::trimul_op {
namespace {

constexpr std::array kStageCounts = {3, 4, 6, 8, 10, 12, 16, 20};

std::vector<Value> pipelines(const DeviceInfo& device) {
  std::vector<Value> names = {"cp_async"};
  if (device.has_tma()) names.emplace_back("tma");
  if (device.has_wgmma()) names.emplace_back("wgmma");
  return names;
}

/// A stored gate has one part.
bool can_store_gate(const Sizes& sizes) {
  return sizes.form.parts == 1 && Cuts::of(sizes, kWarpRows, true);
}

// Any more stages than hold the whole stream would be the same kernel again.
bool has_no_spare_stages(const WeightStream& stream) {
  return std::none_of(kStageCounts.begin(), kStageCounts.end(), [&](int stages) {
    return stages >= stream.loads() && stages < stream.max_stages;
  });
}

bool has_useful_stage_size(const WeightStream& stream) {
  return stream.stage_k_tiles == 1 ||
         (stream.k_tiles_per_chunk() % stream.stage_k_tiles == 0 && !stream.resident());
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

std::vector<Constraint> front_constraints(const Form& form, const DeviceInfo& device) {
  // The rules on stages do not depend on GATE, so that it can change on its own.
  const auto longest_stream = [=](const Config& config) {
    FrontLayout layout = front_layout(form, config);
    layout.stores_gate = form.parts == 1;
    return layout.stream();
  };
  return {{"the front fits in shared memory",
           [=](const Config& c) {
             return front_layout(form, c).shared_bytes() <= device.shared_bytes_per_block;
           }},
          {"the front fits in registers",
           [=](const Config& c) { return front_fits_registers(form, c); }},
          {"a stage of several k-tiles divides a chunk, and is for weights that do not all fit",
           [=](const Config& c) { return has_useful_stage_size(longest_stream(c)); }},
          {"the front has no more stages than its weights fill",
           [=](const Config& c) { return has_no_spare_stages(longest_stream(c)); }}};
}

std::vector<Constraint> back_constraints(const Form& form, const DeviceInfo& device) {
  return {
      {"the back fits in shared memory",
       [=](const Config& c) {
         return back_layout(form, c, device).shared_bytes() <= device.shared_bytes_per_block;
       }},
      {"the back fits in registers", [=](const Config& c) { return back_fits_registers(form, c); }},
      {"the back has no more stages than its weights fill", [=](const Config& c) {
         return has_no_spare_stages(back_layout(form, c, device).stream());
       }}};
}

}  // namespace

Space make_space(const Sizes& sizes, const DeviceInfo& device) {
  std::vector<Value> planes = {"f16"};
  if (sizes.form.parts == 1 && sizes.type != DType::f16) planes.emplace_back("bf16");
  std::vector<Value> gates = {"recompute"};
  if (can_store_gate(sizes)) gates.emplace_back("store");
  const std::vector<Value> stages(kStageCounts.begin(), kStageCounts.end());
  const std::vector<Value> chunks = {kSmallChunk, kLargeChunk};
  const char* const pipeline = "the newest instructions that it uses";
  const char* const warpgroups = "warpgroups in a block; each has a tile of 64 pairs";
  const char* const ring = "stages in the ring of weights";
  Space space{
      {{"PLANES", "", "the type of a, b and t in the workspace", planes, true},
       {"GATE", "", "the back works the output gate out from x, or the front stores it", gates},
       {"PADDING",
        "",
        "a row of a plane is a multiple of this",
        {kWarpRows, 64},
        false,
        [n = sizes.n](const Config&) { return round_up(n, kWarpRows) % 64 != 0; }},
       {"FRONT_PIPELINE", "front", pipeline, pipelines(device)},
       {"FRONT_GROUPS", "front", warpgroups, {1, 2, 3, 4}},
       {"FRONT_CHUNK", "front", "projections computed at a time", chunks},
       {"FRONT_STAGES", "front", ring, stages},
       {"FRONT_STAGE_SLABS", "front", "k-tiles of 64 columns in each stage", {1, 2, 3, 6}},
       {"FRONT_READING",
        "front",
        "read x for each chunk, once, or once and a tile ahead",
        {"reread", "hold", "ahead"}},
       {"FRONT_PREFETCH",
        "front",
        "chunks of notice that L2 gets of the next x",
        {0, 1, 2, 4},
        false,
        [](const Config& config) { return text(config, "FRONT_READING") != "ahead"; }},
       Parameter::gemm_rank("GEMM_ALGORITHM", "contraction", 6),
       {"BACK_PIPELINE", "back", pipeline, pipelines(device)},
       {"BACK_GROUPS", "back", warpgroups, {1, 2, 3, 4}},
       {"BACK_CHUNK", "back", "columns of y computed at a time", chunks},
       {"BACK_STAGES", "back", ring, stages},
       {"BACK_PREFETCH", "back", "ask for the next tile's gate or x in L2", {0, 1}}},
      {{"the workspace keeps to its limit", [sizes](const Config& config) {
          return Cuts::of(sizes, integer(config, "PADDING"), stores_gate(config)).has_value();
        }}}};
  for (const auto constraints : {front_constraints, back_constraints}) {
    for (Constraint& constraint : constraints(sizes.form, device))
      space.constraints.push_back(std::move(constraint));
  }
  return space;
}

Config make_default_config(const Sizes& sizes, const DeviceInfo& device) {
  const Form& form = sizes.form;
  // Without wgmma the weights pass through registers too, which leaves no room for a third
  // warpgroup, nor for large chunks beside wide rows. TMA alone gains little.
  const bool has_wgmma = device.has_wgmma();
  const Value pipeline = has_wgmma ? "wgmma" : "cp_async";
  const int most_warpgroups = has_wgmma && form.parts == 1 ? 3 : 2;
  const int front_chunk = has_wgmma || form.parts * form.dim <= 256 ? 128 : 64;
  // A stored gate is written and read, where x would only be read.
  const bool stores = can_store_gate(sizes) && !sizes.is_residual &&
                      4 * form.gate_width() <= size_of(sizes.type) * form.dim;
  const int back_chunk = stores && !form.gates_after ? 128 : 64;
  // A deeper ring gains little, and takes its room from L1.
  const std::vector<Value> stages = {8, 6, 4, 3};
  Config config = {{"PLANES", "f16"},
                   {"GATE", stores ? "store" : "recompute"},
                   {"PADDING", kWarpRows},
                   {"FRONT_PIPELINE", pipeline},
                   {"FRONT_PREFETCH", 4},
                   {"FRONT_STAGE_SLABS", 1},
                   {"GEMM_ALGORITHM", 0},
                   {"BACK_PIPELINE", pipeline},
                   {"BACK_PREFETCH", stores ? 0 : 1}};
  const std::vector<Preference> front = {
      {"FRONT_READING", {"hold", "reread"}},
      {"FRONT_GROUPS", {most_warpgroups, 2}},
      {"FRONT_CHUNK", {front_chunk, 64}},
      {"FRONT_STAGES", stores ? std::vector<Value>{6, 4, 3} : stages}};
  const std::vector<Preference> back = {{"BACK_GROUPS", {most_warpgroups, 2, 1}},
                                        {"BACK_CHUNK", {back_chunk, 64}},
                                        {"BACK_STAGES", {6, 4, 3}}};
  if (!settle(config, front, front_constraints(form, device)) ||
      !settle(config, back, back_constraints(form, device)))
    throw std::logic_error("no config of TriMul fits this device");
  return config;
}

}  // namespace hone::trimul_op
