#include "templates/trimul/plan/stage_space.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "core/config.hpp"
#include "templates/trimul/plan/resources.hpp"

namespace hone::trimul_op {
namespace {

constexpr std::array kStageCounts = {2, 3, 4, 5, 6, 8, 10, 12, 16, 20};

bool can_stream(const Form& form, const DeviceInfo& device) {
  return form.streams() && device.has_wgmma();
}

std::vector<Value> pipelines(const Form& form, const DeviceInfo& device) {
  std::vector<Value> names = {"cp_async"};
  if (device.has_tma()) names.emplace_back("tma");
  if (device.has_wgmma()) names.emplace_back("wgmma");
  if (can_stream(form, device)) names.emplace_back("streamed");
  return names;
}

// Any more stages than hold the whole stream would be the same kernel again.
bool has_no_spare_stages(int loads, int max_stages) {
  return std::ranges::none_of(kStageCounts,
                              [&](int stages) { return stages >= loads && stages < max_stages; });
}

bool has_no_spare_stages(const WeightStream& stream) {
  constexpr int kFewestGeneralStages = 3;
  return stream.max_stages >= kFewestGeneralStages &&
         has_no_spare_stages(std::max(stream.loads(), kFewestGeneralStages), stream.max_stages);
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
          {"the front has from three stages to as many as its weights fill",
           [=](const Config& c) { return has_no_spare_stages(longest_stream(c)); }}};
}

std::vector<Constraint> back_constraints(const Form& form, const DeviceInfo& device) {
  return {
      {"the back fits in shared memory",
       [=](const Config& c) {
         return back_layout(form, c, device).shared_bytes() <= device.shared_bytes_per_block;
       }},
      {"the back fits in registers", [=](const Config& c) { return back_fits_registers(form, c); }},
      {"the back has from three stages to as many as its weights fill", [=](const Config& c) {
         return has_no_spare_stages(back_layout(form, c, device).stream());
       }}};
}

std::vector<Constraint> streamed_constraints(const Form& form, Stage stage) {
  const std::string name = std::string("the ") + stage.name;
  return {{"a stage of several k-tiles divides a chunk",
           [=](const Config& c) {
             return !stage.is_front() || form.dim / kTileK % integer(c, "FRONT_STAGE_SLABS") == 0;
           }},
          {name + " fits in shared memory",
           [=](const Config& c) { return streamed_layout(form, c, stage).slots() >= 2; }},
          {"a front with three consumers keeps all its weights in shared memory",
           [=](const Config& c) {
             return !stage.is_front() || integer(c, "FRONT_GROUPS") < 3 ||
                    integer(c, "FRONT_STAGES") >= streamed_loads(form, c, stage);
           }},
          {name + " fits in registers",
           [=](const Config& c) { return streamed_fits_registers(form, c, stage); }},
          {name + " has no more stages than its weights fill", [=](Config c) {
             // As above, whatever GATE is.
             c["GATE"] = stage.is_front() ? "store" : "recompute";
             return has_no_spare_stages(streamed_loads(form, c, stage),
                                        integer(c, stage.parameter("STAGES")));
           }}};
}

/// The rules of whichever kernel a config has for the stage.
std::vector<Constraint> stage_constraints(const Form& form, const DeviceInfo& device, Stage stage) {
  std::vector<Constraint> all;
  for (const bool streams : {false, true}) {
    for (Constraint& rule : streams            ? streamed_constraints(form, stage)
                            : stage.is_front() ? front_constraints(form, device)
                                               : back_constraints(form, device)) {
      all.push_back({rule.description, [=, holds = std::move(rule.holds)](const Config& config) {
                       return stage.streams(config) != streams || holds(config);
                     }});
    }
  }
  return all;
}

void add_parameters(Space& space, const Form& form, const DeviceInfo& device, Stage stage) {
  using Test = std::function<bool(const Config&)>;
  const Test streams = [=](const Config& config) { return stage.streams(config); };
  const Test is_general = std::not_fn(streams);
  const auto add = [&](const char* name, const char* description, std::vector<Value> values,
                       Test matters = {}) {
    space.parameters.push_back({stage.parameter(name), stage.name, description, std::move(values),
                                false, std::move(matters)});
  };
  add("PIPELINE", "the newest instructions that it uses; streamed adds producer warps to wgmma",
      pipelines(form, device));
  add("GROUPS", "warpgroups in a block that each have a tile of 64 pairs", {1, 2, 3, 4});
  add("CHUNK",
      stage.is_front() ? "projections computed at a time" : "columns of y computed at a time",
      {kSmallChunk, kLargeChunk}, is_general);
  add("STAGES", "stages in the ring of weights", {kStageCounts.begin(), kStageCounts.end()});
  if (stage.is_front()) {
    add("STAGE_SLABS", "k-tiles of 64 columns in each stage", {1, 2, 3, 4, 6});
    add("READING", "read x for each chunk, once, or once and a tile ahead",
        {"reread", "hold", "ahead"}, is_general);
    add("PREFETCH", "chunks of notice that L2 gets of the next x", {0, 1, 2, 4},
        [=](const Config& config) {
          return is_general(config) && text(config, "FRONT_READING") != "ahead";
        });
  } else {
    add("PREFETCH", "ask for the next tile's gate or x in L2", {0, 1}, is_general);
  }
  if (!can_stream(form, device)) return;
  add("CLUSTER", "blocks that share the loads of weights", {1, 2}, streams);
  add("STAGING", "tiles in which a warpgroup's output waits", {2, 1}, streams);
}

/// As many stages of weights as leave each consumer a few slots.
void add_streamed_default(Config& config, const Form& form, Stage stage) {
  const auto set = [&](const char* name, Value value) {
    config[stage.parameter(name)] = std::move(value);
  };
  set("PIPELINE", "streamed");
  set("CHUNK", kSmallChunk);
  set("PREFETCH", 0);
  set("CLUSTER", 1);
  set("STAGING", 2);
  // With 16-bit rows the back has much to compute for each byte, and a third consumer hides that.
  set("GROUPS", 3);
  if (stage.is_front() || form.run < 8 || !streamed_fits_registers(form, config, stage))
    set("GROUPS", 2);
  const int fewest_slots = form.dim < 256 ? 3 : 4;
  for (const int stages : kStageCounts) {
    Config deeper = config;
    deeper[stage.parameter("STAGES")] = stages;
    if (stages > kStageCounts.front() &&
        streamed_layout(form, deeper, stage).slots() < fewest_slots)
      break;
    config = deeper;
    if (stages >= streamed_loads(form, config, stage)) break;
  }
}

}  // namespace

void add_stage_space(Space& space, const Form& form, const DeviceInfo& device) {
  for (const Stage stage : {kFront, kBack}) {
    add_parameters(space, form, device, stage);
    std::ranges::move(stage_constraints(form, device, stage),
                      std::back_inserter(space.constraints));
  }
  space.constraints.push_back(
      {"a stored gate is read by the same kind of kernel that wrote it", [](const Config& config) {
         return !stores_gate(config) || kFront.streams(config) == kBack.streams(config);
       }});
}

void add_stage_default(Config& config, const Form& form, const DeviceInfo& device) {
  if (can_stream(form, device)) {
    config.insert(
        {{"FRONT_STAGE_SLABS", form.dim % 128 == 0 ? 2 : 1}, {"FRONT_READING", "reread"}});
    for (const Stage stage : {kFront, kBack}) add_streamed_default(config, form, stage);
    return;
  }
  // Without wgmma the weights pass through registers too, which leaves no room for a third
  // warpgroup, nor for large chunks beside wide rows. TMA alone gains little.
  const bool has_wgmma = device.has_wgmma();
  const Value pipeline = has_wgmma ? "wgmma" : "cp_async";
  const int most_warpgroups = has_wgmma && form.parts == 1 ? 3 : 2;
  const int front_chunk = has_wgmma || form.parts * form.dim <= 256 ? 128 : 64;
  const bool stores = stores_gate(config);
  const int back_chunk = stores && !form.gates_after ? 128 : 64;
  // A deeper ring gains little, and takes its room from L1.
  const std::vector<Value> stages = {8, 6, 4, 3};
  config.insert({{"FRONT_PIPELINE", pipeline},
                 {"FRONT_PREFETCH", 4},
                 {"FRONT_STAGE_SLABS", 1},
                 {"BACK_PIPELINE", pipeline},
                 {"BACK_PREFETCH", stores ? 0 : 1}});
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
}

}  // namespace hone::trimul_op
