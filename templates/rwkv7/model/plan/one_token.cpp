#include "templates/rwkv7/model/plan/one_token.hpp"

#include <algorithm>

#include "core/config.hpp"
#include "templates/rwkv7/model/kernels/one_token/layout.hpp"

namespace hone::rwkv7_op {
namespace {

OneTokenLayout token_layout(const Pass& pass, const DeviceInfo& device) {
  return {pass.weights.layer, device.sm_count};
}

/// As many as fit, with the same number for each warp.
int ring_stages(const OneTokenLayout& layout, const DeviceInfo& device) {
  int stages = 6 * kTokenWarps;
  while (stages > 0 && layout.shared_bytes(stages) > device.shared_bytes_per_block)
    stages -= kTokenWarps;
  return stages;
}

}  // namespace

bool one_token_fits(const Pass& pass, const DeviceInfo& device) {
  return pass.rows == 1 && !pass.is_ragged() && device.has_tma() &&
         ring_stages(token_layout(pass, device), device) > 0;
}

bool one_token_suits(const Pass& pass, const DeviceInfo& device) {
  return device.is_whole && one_token_fits(pass, device) &&
         ring_stages(token_layout(pass, device), device) >= 2 * kTokenWarps;
}

bool is_persistent(const Config& config) { return text(config, "PASS") == "persistent"; }

Plan one_token_plan(const Pass& pass, const Config& config, const DeviceInfo& device) {
  const OneTokenLayout layout = token_layout(pass, device);
  const WeightLayout& weights = pass.weights;
  const int stages = ring_stages(layout, device);
  const int copies = pieces(integer(config, "STREAMED") << 10, layout.stage_bytes());
  Config constants = pass.layer_constants();
  constants.insert({{"STATE", type_constant(pass.state_type)},
                    {"BLOCKS", layout.blocks},
                    {"STAGES", stages},
                    {"COPIES", std::min(copies, stages)}});
  const auto weight = [&](i64 offset) { return kWeights + offset * size_of(pass.type()); };

  Plan plan;
  const Ref mailbox = plan.reserve("mailbox", i64{4} * layout.mailbox_words());
  const Ref first_values =
      plan.reserve("first layer's values", pass.channels() * size_of(DType::f32));
  plan.add("all", clear_step(mailbox, layout.mailbox_words()));
  plan.add("all",
           Launch{.kernel = rwkv7_kernel("model/kernels/one_token/one_token.cuh", "one_token",
                                         pass.type(), std::move(constants)),
                  .grid = {layout.blocks},
                  .block = {kTokenThreads + 32},
                  .shared_bytes = layout.shared_bytes(stages),
                  .arguments = {kLogits, kStates, mailbox, first_values, kTokens, kSlots,
                                weight(weights.first_norm()), weight(weights.last_norm()),
                                weight(weights.embeddings()), weight(weights.head()),
                                weight(weights.start_of(0)), static_cast<int>(weights.sizes.layers),
                                static_cast<int>(weights.sizes.vocabulary),
                                static_cast<int>(pass.slots)},
                  .cooperative = true});
  return plan;
}

}  // namespace hone::rwkv7_op
