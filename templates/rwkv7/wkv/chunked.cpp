#include "templates/rwkv7/wkv/chunked.hpp"

#include "common/layout.hpp"
#include "core/config.hpp"

namespace hone::rwkv7_op {
namespace {

bool stages_fit(int producers, const DeviceInfo& device) {
  return chunked_wkv_shared_bytes(producers) <= device.shared_bytes_per_block;
}

}  // namespace

ChunkedWkvOp::ChunkedWkvOp()
    : BaseOp({.name = "chunked_wkv",
              .summary = "wkv on the tensor cores, for long sequences",
              .slots = wkv_slots(),
              .allowed_error = 4,
              // An fp32 state is as good as fp16 outputs, which have 13 bits fewer.
              .allowed_f32_error = 4 << 13},
             fields_with(kHead, false, {wkv_state_field()}),
             {{"standard",
               {"batch=1,tokens=1024,channels=2048", "batch=1,tokens=1024,channels=4096",
                "batch=16,tokens=256,channels=4096"}},
              {"small", {"batch=2,tokens=37,channels=128"}}}) {}

Space ChunkedWkvOp::space(const Problem& /*problem*/, const DeviceInfo& device) const {
  return {{{"PRODUCERS", "", "warps that make chunks, each in a stage of its own", {2, 3, 4, 6, 8}},
           {"WGMMA", "", "the warpgroup multiplies as one, and not by mma", {0, 1}},
           {"START", "", "after the previous kernel, or with PDL", {"after", "early"}}},
          {{"the stages fit shared memory",
            [device](const Config& config) {
              return stages_fit(integer(config, "PRODUCERS"), device);
            }},
           {"wgmma needs sm_90", [device](const Config& config) {
              return device.has_wgmma() || integer(config, "WGMMA") == 0;
            }}}};
}

// With fewer stages several blocks would share an SM, but each would wait for its producers.
// By mma the consumers need more registers than a larger block leaves them.
Config ChunkedWkvOp::default_config(const Problem& /*problem*/, const DeviceInfo& device) const {
  int producers = device.has_wgmma() ? 8 : 4;
  while (!stages_fit(producers, device)) producers -= 2;
  return {{"PRODUCERS", producers}, {"WGMMA", device.has_wgmma() ? 1 : 0}, {"START", "early"}};
}

Plan ChunkedWkvOp::plan(const Problem& problem, const Config& config,
                        const DeviceInfo& /*device*/) const {
  const Sizes sizes = Sizes::of(problem);
  const int producers = integer(config, "PRODUCERS");
  const Config constants = {{"PRODUCERS", producers},
                            {"WGMMA", config.at("WGMMA")},
                            {"STATE", type_constant(state_type(problem))}};
  Launch launch{
      .kernel = rwkv7_kernel("wkv/kernels/chunked_wkv.cuh", "chunked_wkv", sizes.type, constants),
      .arguments = operand_refs()};
  launch.arguments.insert(launch.arguments.end(),
                          {static_cast<int>(sizes.channels), static_cast<int>(sizes.tokens)});
  launch.grid = {sizes.batch * sizes.channels / kHead};
  launch.block = {kWarpgroupThreads + 32 * producers};
  launch.shared_bytes = chunked_wkv_shared_bytes(producers);
  launch.dependent = text(config, "START") != "after";
  Plan plan;
  plan.add("all", std::move(launch));
  return plan;
}

}  // namespace hone::rwkv7_op
