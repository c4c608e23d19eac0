// What can be chosen for a pass, and what is chosen by default.
#include "templates/rwkv7/model/plan/plan.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/plan/layer.hpp"
#include "templates/rwkv7/model/plan/one_token.hpp"
#include "templates/rwkv7/model/plan/products.hpp"
#include "templates/rwkv7/model/plan/spans.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr std::array kLayerProducts = {Product::inputs, Product::low_rank, Product::output,
                                       Product::key};

/// Fewer rows take about as long as their weights take to read.
constexpr i64 kRowsWorthTrimming = 256;

/// Whether most rows give no logits.
bool may_trim(const Pass& pass) {
  return !pass.gives_all_logits && pass.rows >= 8 * pass.sequences.batch;
}

/// Longer runs read less, but must still fill the SMs, and their rows must fit registers.
int default_norm_rows(const Pass& pass, const DeviceInfo& device) {
  if (pass.sequences.tokens < 16 || pass.channels() > 4096) return 1;
  const i64 rows_for_an_sm = pass.rows / device.sm_count;
  return rows_for_an_sm * pass.channels() >= 6 * i64{4096} ? 4 : rows_for_an_sm >= 3 ? 2 : 1;
}

/// With enough rows few weights can be skipped, and the grouped GEMM makes the squares for nothing.
/// cuBLAS does not fill the SMs with a narrow product, though.
bool suits_dense_values(const Pass& pass, const DeviceInfo& device) {
  const bool is_wide = pass.channels() > kNarrowChannels;
  return device.has_wgmma() && pass.rows > (is_wide ? 16 : 32);
}

Space layers_space(const Pass& pass, const DeviceInfo& device) {
  Space space = pass.down().space(device);
  for (Parameter& parameter : space.parameters) parameter.stage = "value product";
  for (const Product product : kLayerProducts)
    ModelProduct(pass, product).add_parameters(space, device);
  std::vector<Value> last_layers = {"all"};
  if (may_trim(pass)) last_layers.emplace_back("needed");
  space.parameters.insert(
      space.parameters.end(),
      {{"START",
        "order",
        "hone's own kernels: after the previous kernel, or with PDL",
        {"after", "early"}},
       {"BRANCHES", "order", "runs the low-rank branches beside r, k and v", {0, 1}},
       {"LAST_LAYER", "", "the rows that its second half takes: all, or those that the logits need",
        last_layers},
       {"NORM_ROWS", "order", "for each block of a norm", {1, 2, 4}},
       {"HEADS",
        "time mix",
        "the gates, wkv and its norm: as one kernel, as three with the operator wkv, or in chunks",
        {"fused", "operators", "chunked"}},
       {"HEAD_ROWS",
        "time mix",
        "of the state for each thread",
        {1, 2, 4, 8},
        false,
        has_fused_heads,
        // The longest sequence decides this, and a ragged pass's fields do not show its length.
        pass.is_ragged()}});
  space.constraints.push_back(
      {"a chunk of tokens fits shared memory", [pass, device](const Config& config) {
         return !has_fused_heads(config) || pass.sequences.tokens == 1 ||
                kHead / integer(config, "HEAD_ROWS") * kFusedTokenBytes <=
                    device.shared_bytes_per_block;
       }});
  SpanSteps(pass, device).add_parameters(space);
  return space;
}

}  // namespace

Space model_space(const Pass& pass, const DeviceInfo& device) {
  Space space = layers_space(pass, device);
  for (Parameter& parameter : space.parameters) {
    parameter.matters = [matters = std::move(parameter.matters)](const Config& config) {
      return !is_persistent(config) && (!matters || matters(config));
    };
  }
  std::vector<Value> passes = {"layers"};
  if (one_token_fits(pass, device)) passes.emplace_back("persistent");
  space.parameters.insert(
      space.parameters.end(),
      {{"PASS", "", "several kernels for each layer, or for one token a single kernel", passes},
       {"STREAMED",
        "",
        "KiB of the weights that a block has in flight",
        {16, 24, 32, 40, 48, 64, 96, 256},
        false,
        is_persistent}});
  return space;
}

Config default_model_config(const Pass& pass, const DeviceInfo& device) {
  Config config = suits_dense_values(pass, device) ? pass.down().dense_config()
                                                   : pass.down().default_config(device);
  for (const Product product : kLayerProducts)
    ModelProduct(pass, product).add_defaults(config, device);
  const i64 heads = pass.sequences.batch * pass.channels() / kHead;
  const std::string inputs = text(config, "INPUTS_METHOD");
  SpanSteps(pass, device).add_defaults(config);
  config.insert(
      {{"PASS", one_token_suits(pass, device) ? "persistent" : "layers"},
       {"STREAMED", pass.channels() <= 2048 ? 32 : 48},
       {"LAST_LAYER", may_trim(pass) && pass.rows >= kRowsWorthTrimming ? "needed" : "all"},
       {"NORM_ROWS", default_norm_rows(pass, device)},
       {"START", "early"},
       {"BRANCHES", inputs == "cublas" || inputs == "mixed" ? 1 : 0},
       {"HEAD_ROWS", heads > device.sm_count ? 4 : 2}});
  return model_space(pass, device).settled(config);
}

}  // namespace hone::rwkv7_op
