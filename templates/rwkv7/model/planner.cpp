#include "templates/rwkv7/model/planner.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/products.hpp"
#include "templates/rwkv7/pointwise.hpp"
#include "templates/rwkv7/wkv.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr std::array kLayerProducts = {Product::inputs, Product::low_rank, Product::output,
                                       Product::key};

Launch norm_launch(const Pass& pass, const std::string& name, int mixes, i64 rows,
                   std::vector<KernelArgument> arguments) {
  return {.kernel = rwkv7_kernel("model/norm.cuh", name, pass.type(),
                                 {{"STATE", type_constant(pass.state_type)},
                                  {"CHANNELS", pass.channels()},
                                  {"MIXES", mixes}}),
          .grid = {rows},
          .block = {norm_threads(static_cast<int>(pass.channels()))},
          .arguments = std::move(arguments)};
}

class LayerPlanner {
 public:
  // The plan's operands. `projected` is its own to write.
  static constexpr Ref kLayerWeights{0}, kLayerState{1}, kStream{2}, kDelta{3}, kProjected{4},
      kFirstValues{5}, kSequences{6}, kPlaces{7};

  LayerPlanner(const Pass& pass, const Config& config, const DeviceInfo& device)
      : pass_(pass),
        config_(config),
        device_(device),
        starts_early_(text(config, "START") == "early"),
        array_bytes_(pass.rows * pass.channels() * size_of(pass.type())),
        midway_(plan_.reserve("x between the mixes",
                              pass.rows * pass.channels() * size_of(DType::f32))),
        mixed_(plan_.reserve("mixed", 6 * array_bytes_)),
        lifted_(plan_.reserve("low-rank results", kLowRanks * array_bytes_)),
        gated_(plan_.reserve("heads' output", array_bytes_)),
        pre_(plan_.reserve("pre", pass.rows * pass.sequences.ffn * size_of(pass.type()))) {}

  /// Kernels read the tables as soon as they start, so the first layer waits until those are made.
  Plan build(bool is_first) && {
    add_norm(midway_, kStream, LayerVector::ln1_weight, 6, 0, !is_first);
    const std::vector<StepId> inputs =
        add_product(Product::inputs, kProjected, mixed_, plan_.ends());
    add_product(Product::low_rank, lifted_, kProjected, inputs);
    if (text(config_, "HEADS") == "fused") {
      add_fused_heads();
    } else {
      add_operators();
    }
    add_product(Product::output, kDelta, gated_, plan_.ends());
    add_norm(kStream, midway_, LayerVector::ln2_weight, 1, 1, true);
    add_product(Product::key, pre_, mixed_, plan_.ends());
    plan_.append(pass_.down().plan(config_), {kDelta, pre_, weight(pass_.weights.layer.value())});
    return std::move(plan_);
  }

 private:
  Ref weight(i64 offset) const { return kLayerWeights + offset * size_of(pass_.type()); }
  Ref vector(LayerVector which) const { return weight(pass_.weights.layer.vector(which)); }
  Ref state(int row) const {
    return kLayerState + row * pass_.channels() * size_of(pass_.state_type);
  }
  Ref array(Ref arrays, int index) const { return arrays + index * array_bytes_; }

  /// Where branches meet, a step waits for all of them to end.
  void add(const char* stage, Launch launch, bool may_start_early = true) {
    launch.dependent = may_start_early && starts_early_ && plan_.ends().size() <= 1;
    plan_.add(stage, std::move(launch));
  }

  std::vector<StepId> add_product(Product product, Ref out, Ref in,
                                  const std::vector<StepId>& after) {
    return ModelProduct(pass_, product)
        .add_to(plan_, config_, out, in, kLayerWeights, std::vector(after));
  }

  void add_norm(Ref next_x, Ref x, LayerVector first, int mixes, int state_row,
                bool may_start_early) {
    add("norms",
        norm_launch(pass_, "norm_mix", mixes, pass_.rows,
                    {mixed_, next_x, x, kDelta, state(state_row), vector(first), kPlaces,
                     pass_.slot_size()}),
        may_start_early);
  }

  void add_fused_heads() {
    const Sizes& sizes = pass_.sequences;
    const int rows = integer(config_, "HEAD_ROWS");
    const int threads = kHead * kStateLanes / rows;

    add("heads",
        {.kernel = rwkv7_kernel("model/heads.cuh", "heads", sizes.type,
                                {{"STATE", type_constant(pass_.state_type)},
                                 {"ROWS", rows},
                                 {"ONE_TOKEN", sizes.tokens == 1 ? 1 : 0}}),
         .grid = {sizes.batch * sizes.channels / kHead},
         .block = {threads},
         .shared_bytes = (sizes.tokens == 1 ? 1 : kHead / rows) * kFusedTokenBytes,
         .arguments = {gated_, kProjected, kFirstValues, lifted_, state(2), kLayerWeights,
                       kSequences, pass_.slot_size(), pass_.rows * sizes.channels,
                       static_cast<int>(sizes.channels)}},
        sizes.tokens <= 16);
  }

  /// The mixes have been used by now, so their arrays are free.
  void add_operators() {
    using enum LayerVector;
    const Ref r = array(kProjected, 0);
    const Ref d = array(lifted_, kOfW);
    const Ref k = array(mixed_, 0);
    const Ref neg_u = array(mixed_, 1);
    const Ref u_a = array(mixed_, 2);
    const Ref v = array(mixed_, 3);
    const Ref y = array(mixed_, 4);
    const auto pointwise = [&](const PointwiseKernel& kernel, std::vector<KernelArgument> arrays) {
      add("heads",
          PointwiseOp::default_launch(kernel, pass_.flat(pass_.channels()), std::move(arrays)));
    };
    const Literal absent(i64{0});
    pointwise(add_vec_kernel(), {d, d, vector(w0)});
    pointwise(kk_a_gate_kernel(), {k, neg_u, u_a, array(kProjected, 1), vector(k_k), vector(a0),
                                   array(lifted_, kOfA), vector(k_a), absent, absent});
    pointwise(vres_gate_kernel(),
              {v, array(kProjected, 2), kFirstValues, vector(v0), array(lifted_, kOfV)});
    const Launch wkv =
        wkv_launch(pass_.sequences, pass_.state_type, default_wkv_config(pass_.sequences, device_),
                   {y, r, d, k, v, neg_u, u_a, state(2)}, {{kSequences, pass_.slot_size()}});
    add("heads", wkv, wkv.dependent);
    pointwise(lnx_kernel(), {gated_, y, r, k, v, vector(r_k), vector(lnx_weight), vector(lnx_bias),
                             array(lifted_, kOfG)});
  }

  const Pass& pass_;
  const Config& config_;
  const DeviceInfo& device_;
  bool starts_early_;
  i64 array_bytes_;
  Plan plan_;
  Ref midway_, mixed_, lifted_, gated_, pre_;
};

}  // namespace

Space model_space(const Pass& pass, const DeviceInfo& device) {
  Space space = pass.down().space(device);
  for (Parameter& parameter : space.parameters) parameter.stage = "value product";
  for (const Product product : kLayerProducts)
    ModelProduct(pass, product).add_parameters(space, device);
  space.parameters.insert(
      space.parameters.end(),
      {{"START",
        "order",
        "the norms, skinny products and heads: after the previous kernel, or as dependent launches",
        {"after", "early"}},
       {"BRANCHES", "order", "cuBLAS runs the low-rank branches beside r, k and v", {0, 1}},
       {"HEADS",
        "time mix",
        "the gates, wkv and its norm as one kernel, or as the operators",
        {"fused", "operators"}},
       {"HEAD_ROWS",
        "time mix",
        "of the state for each thread",
        {1, 2, 4, 8},
        false,
        [](const Config& config) { return text(config, "HEADS") == "fused"; }}});
  space.constraints.push_back(
      {"a chunk of tokens fits shared memory", [pass, device](const Config& config) {
         return text(config, "HEADS") != "fused" || pass.sequences.tokens == 1 ||
                kHead / integer(config, "HEAD_ROWS") * kFusedTokenBytes <=
                    device.shared_bytes_per_block;
       }});
  return space;
}

Config default_model_config(const Pass& pass, const DeviceInfo& device) {
  Config config = pass.down().default_config(device);
  for (const Product product : kLayerProducts)
    ModelProduct(pass, product).add_defaults(config, device);
  const i64 heads = pass.sequences.batch * pass.channels() / kHead;
  config.insert(
      {{"START", "early"},
       {"BRANCHES", text(config, "INPUTS_METHOD") == "cublas" ? 1 : 0},
       {"HEADS", 2 * heads < device.sm_count && pass.sequences.tokens > 16 ? "operators" : "fused"},
       {"HEAD_ROWS", heads > device.sm_count ? 4 : 2}});
  return model_space(pass, device).settled(config);
}

Plan model_plan(const Pass& pass, const Config& config, const DeviceInfo& device) {
  const WeightLayout& layout = pass.weights;
  const i64 bytes = size_of(pass.type());
  const i64 elements = pass.rows * pass.channels();
  const i64 projected_bytes = pass.rows * layout.layer.input_columns() * bytes;
  Plan plan;
  const Ref x = plan.reserve("x", elements * size_of(DType::f32));
  const Ref delta = plan.reserve("delta", elements * bytes);
  const Ref first_projected = plan.reserve("first layer's projections", projected_bytes);
  const Ref projected = plan.reserve("projections", projected_bytes);
  const Ref sequences = plan.reserve("sequences", pass.sequences.batch * i64{sizeof(Sequence)});
  const Ref places = plan.reserve("rows' places", pass.rows * i64{sizeof(RowPlace)});
  plan.add(
      "norms",
      norm_launch(pass, "embed", 1, pass.rows,
                  {x, delta, sequences, places, kTokens, kStarts, kSlots,
                   kWeights + layout.first_norm() * bytes, kWeights + layout.embeddings() * bytes,
                   static_cast<int>(layout.sizes.vocabulary),
                   static_cast<int>(pass.sequences.batch), static_cast<int>(pass.slots)}));

  // The first layer mixes its values with themselves, which changes nothing.
  const Plan first_layer = LayerPlanner(pass, config, device).build(true);
  const Plan later_layer = LayerPlanner(pass, config, device).build(false);
  const Ref workspace = plan.reserve_for(first_layer);
  for (i64 number = 0; number < layout.sizes.layers; ++number) {
    plan.append_in(workspace, number == 0 ? first_layer : later_layer,
                   {kWeights + layout.start_of(number) * bytes,
                    kStates + number * kStateRows * pass.channels() * size_of(pass.state_type), x,
                    delta, number == 0 ? first_projected : projected,
                    first_projected + 2 * elements * bytes, sequences, places});
  }

  Launch last_norm = norm_launch(pass, "norm_out", 1, pass.logit_rows(),
                                 {projected, x, delta, kWeights + layout.last_norm() * bytes,
                                  sequences, pass.gives_all_logits ? 1 : 0});
  last_norm.dependent = text(config, "START") == "early";
  const StepId normed = plan.add("norms", std::move(last_norm));
  ModelProduct(pass, Product::head)
      .add_to(plan, config, kLogits, projected, kWeights + layout.head() * bytes, {normed});
  return plan;
}

}  // namespace hone::rwkv7_op
