#include "templates/trimul/plan/streamed_space.hpp"

#include <cstdlib>

#include "core/config.hpp"
#include "templates/trimul/plan/resources.hpp"

namespace hone::trimul_op {
namespace {

constexpr int kAllChunks = 32;

/// What the front or the back needs of the weights for each tile.
struct Chunks {
  int count;
  int columns;
};

Chunks chunks_of(const std::string& prefix, const Form& form, const Config& config) {
  const Packing packing = streamed_packing(form);
  const int of_gate = packing.gate_chunks();
  if (prefix == "FRONT_")
    return {2 * packing.side_chunks() + (stores_gate(config) ? of_gate : 0), form.dim};
  if (stores_gate(config)) return {form.dim / kPanel, form.hidden};
  return {of_gate + form.dim / kPanel, std::max(form.dim, form.hidden)};
}

int slots_of(const std::string& prefix, const Form& form, const Config& config) {
  const Chunks chunks = chunks_of(prefix, form, config);
  return StreamLayout{integer(config, prefix + "CONSUMERS"),
                      std::min(chunks.count, integer(config, prefix + "STAGES")), chunks.columns,
                      integer(config, prefix + "STAGING")}
      .slots();
}

}  // namespace

bool streams_pairs(const Form& form, const DeviceInfo& device) {
  return form.streams() && device.has_wgmma() && std::getenv("OLD") == nullptr;
}

void add_streamed_space(Space& space, const Form& form) {
  for (const auto& [name, stage] : {std::pair("FRONT_", "front"), {"BACK_", "back"}}) {
    const std::string prefix = name;
    const auto is_streamed = [=](const Config& config) {
      return integer(config, prefix + "STAGES") < chunks_of(prefix, form, config).count;
    };
    space.parameters.insert(
        space.parameters.end(),
        {{prefix + "CONSUMERS", stage, "warpgroups that each own a tile of 64 pairs", {2, 3}},
         {prefix + "STAGES", stage, "the most chunks of weights that shared memory holds",
          {2, 3, 4, 6, kAllChunks}},
         {prefix + "CLUSTER", stage, "blocks that share the loads of weights", {1, 2}, false, is_streamed},
         {prefix + "EVICTION", stage, "", {"first", "normal"}},
         {prefix + "STAGING", stage, "tiles in which a consumer's output waits", {2, 3, 4}}});
    space.constraints.push_back(
        {std::string("the ") + stage + " fits in shared memory",
         [=](const Config& config) { return slots_of(prefix, form, config) >= 2; }});
  }
  space.parameters.push_back({"FRONT_PREFETCH", "front", "ask for the next tile of x in L2", {0, 1}});
}

void add_streamed_default(Config& config, const Form& form) {
  config["FRONT_PREFETCH"] = 0;
  for (const std::string prefix : {"FRONT_", "BACK_"}) {
    config.insert({{prefix + "CONSUMERS", 2},
                   {prefix + "STAGES", kAllChunks},
                   {prefix + "CLUSTER", 1},
                   {prefix + "EVICTION", "first"},
                   {prefix + "STAGING", 2}});
    if (slots_of(prefix, form, config) >= 3) continue;
    config[prefix + "STAGES"] = 3;
  }
}

}  // namespace hone::trimul_op
