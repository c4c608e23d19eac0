#include "templates/rwkv7/model/plan/plan.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/plan/products.hpp"
#include "templates/rwkv7/wkv/chunked.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr std::array kLayerProducts = {Product::inputs, Product::low_rank, Product::output,
                                       Product::key};

Launch norm_launch(const Pass& pass, const std::string& name, i64 rows,
                   std::vector<KernelArgument> arguments, const std::string& file = "norm.cuh") {
  return {.kernel = rwkv7_kernel(
              "model/kernels/" + file, name, pass.type(),
              {{"STATE", type_constant(pass.state_type)}, {"CHANNELS", pass.channels()}}),
          .grid = {rows},
          .block = {norm_threads(static_cast<int>(pass.channels()))},
          .arguments = std::move(arguments)};
}

class LayerPlanner {
 public:
  // The plan's operands. `projected` is its own to write.
  static constexpr Ref kLayerWeights{0}, kLayerState{1}, kStream{2}, kDelta{3}, kProjected{4},
      kFirstValues{5}, kSequences{6}, kPlaces{7}, kEarlierExponents{8};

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
        unrounded_(array(mixed_, 4)),
        gated_(plan_.reserve("heads' output", array_bytes_)),
        pre_(plan_.reserve("pre", pass.rows * pass.sequences.ffn * size_of(pass.type()))) {}

  /// Kernels read the tables as soon as they start, so the first layer waits until those are made.
  Plan build(bool is_first) && {
    add("norms",
        norm_launch(
            pass_, "first_norm", pass_.rows,
            {mixed_, midway_, state(0), vector(LayerVector::ln1_weight), exponent(Exponent::r),
             kPlaces, pass_.slot_size(), kStream, kDelta, kEarlierExponents}),
        !is_first);
    const std::vector<StepId> inputs =
        add_product(Product::inputs, kProjected, mixed_, plan_.ends());
    add_product(Product::low_rank, lifted_, kProjected, inputs);
    if (text(config_, "HEADS") == "fused") {
      add_fused_heads();
    } else {
      add_operators();
    }
    add_product(Product::output, kDelta, gated_, plan_.ends());
    add("norms", norm_launch(pass_, "second_norm", pass_.rows,
                             {mixed_, kStream, state(1), vector(LayerVector::ln2_weight),
                              exponent(Exponent::ffn), kPlaces, pass_.slot_size(), midway_, kDelta,
                              gated_, unrounded_, weight(pass_.weights.layer.output())}));
    add_product(Product::key, pre_, mixed_, plan_.ends());
    plan_.append(pass_.down().plan(config_), {kDelta, pre_, weight(pass_.weights.layer.value())});
    return std::move(plan_);
  }

 private:
  Ref weight(i64 offset) const { return kLayerWeights + offset * size_of(pass_.type()); }
  Ref vector(LayerVector which) const { return weight(pass_.weights.layer.vector(which)); }
  Ref exponent(Exponent which) const {
    return weight(pass_.weights.layer.exponents()) + static_cast<int>(which) * i64{sizeof(int)};
  }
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

  void add_fused_heads() {
    const Sizes& sizes = pass_.sequences;
    const int rows = integer(config_, "HEAD_ROWS");
    const int threads = kHead * kStateLanes / rows;

    add("heads",
        {.kernel = rwkv7_kernel("model/kernels/heads.cuh", "heads", sizes.type,
                                {{"STATE", type_constant(pass_.state_type)},
                                 {"ROWS", rows},
                                 {"ONE_TOKEN", sizes.tokens == 1 ? 1 : 0}}),
         .grid = {sizes.batch * sizes.channels / kHead},
         .block = {threads},
         .shared_bytes = (sizes.tokens == 1 ? 1 : kHead / rows) * kFusedTokenBytes,
         .arguments = {gated_, unrounded_, kProjected, kFirstValues, lifted_, state(2),
                       kLayerWeights, kSequences, pass_.slot_size(), pass_.rows * sizes.channels,
                       static_cast<int>(sizes.channels)}},
        sizes.tokens <= 16);
  }

  /// The mixes have been used by now, so their arrays are free.
  void add_operators() {
    const i64 channels = pass_.channels();
    const Ref v = array(mixed_, 1);
    const Ref y = unrounded_;
    const Ref bonuses =
        plan_.reserve("bonuses", pass_.rows * channels / kHead * size_of(DType::f32));
    add("heads",
        pass_.unfused("before_wkv", channels,
                      {mixed_, bonuses, kProjected, kFirstValues, lifted_, kLayerWeights}));
    const bool is_chunked = text(config_, "HEADS") == "chunked";
    const Config config =
        (is_chunked ? default_chunked_wkv_config : default_wkv_config)(pass_.sequences, device_);
    const Launch wkv = (is_chunked ? chunked_wkv_launch : wkv_launch)(
        pass_.sequences, pass_.state_type, config,
        {y, kProjected, array(lifted_, kOfW), array(mixed_, 0), v, array(mixed_, 2),
         array(mixed_, 3), state(2)},
        {{kSequences, pass_.slot_size(), exponent(Exponent::k)}});
    add("heads", wkv, wkv.dependent);
    add("heads", pass_.unfused("after_wkv", channels,
                               {gated_, y, v, bonuses, array(lifted_, kOfG), kLayerWeights}));
  }

  const Pass& pass_;
  const Config& config_;
  const DeviceInfo& device_;
  bool starts_early_;
  i64 array_bytes_;
  Plan plan_;
  Ref midway_, mixed_, lifted_;
  Ref unrounded_;  ///< The heads' output where it is beyond fp16, in the last two mixes' place.
  Ref gated_, pre_;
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
        "the norms, skinny products and heads: after the previous kernel, or with PDL",
        {"after", "early"}},
       {"BRANCHES", "order", "cuBLAS runs the low-rank branches beside r, k and v", {0, 1}},
       {"HEADS",
        "time mix",
        "the gates, wkv and its norm as one kernel, or as three with the operator wkv or "
        "chunked_wkv",
        {"fused", "operators", "chunked"}},
       {"HEAD_ROWS",
        "time mix",
        "of the state for each thread",
        {1, 2, 4, 8},
        false,
        [](const Config& config) { return text(config, "HEADS") == "fused"; },
        // The longest sequence decides this, and a ragged pass's fields do not show its length.
        pass.is_ragged()}});
  space.constraints.push_back(
      {"a chunk of tokens fits shared memory", [pass, device](const Config& config) {
         return text(config, "HEADS") != "fused" || pass.sequences.tokens == 1 ||
                kHead / integer(config, "HEAD_ROWS") * kFusedTokenBytes <=
                    device.shared_bytes_per_block;
       }});
  space.constraints.push_back(
      {"the chunked wkv is for sequences of a chunk or more", [pass](const Config& config) {
         return text(config, "HEADS") != "chunked" || pass.sequences.tokens >= kWkvChunk;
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
       {"HEADS",
        2 * heads < device.sm_count && pass.sequences.tokens > kWkvChunk ? "chunked" : "fused"},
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
  const Ref delta = plan.reserve("delta", elements * size_of(DType::f32));
  const Ref first_projected = plan.reserve("first layer's projections", projected_bytes);
  const Ref projected = plan.reserve("projections", projected_bytes);
  const Ref sequences = plan.reserve("sequences", pass.sequences.batch * i64{sizeof(Sequence)});
  const Ref places = plan.reserve("rows' places", pass.rows * i64{sizeof(RowPlace)});
  std::vector<KernelArgument> arguments({x, delta, sequences, places, kTokens, kStarts, kSlots});
  arguments.insert(arguments.end(),
                   {kWeights + layout.first_norm() * bytes, kWeights + layout.embeddings() * bytes,
                    static_cast<int>(layout.sizes.vocabulary),
                    static_cast<int>(pass.sequences.batch), static_cast<int>(pass.slots)});
  Ref heads_order = sequences;
  if (pass.is_ragged()) {
    heads_order = plan.reserve("longest first", pass.sequences.batch * i64{sizeof(Sequence)});
    arguments.emplace_back(heads_order);
    plan.add("norms", norm_launch(pass, "embed_ragged", pass.rows, arguments, "ragged.cuh"));
  } else {
    plan.add("norms", norm_launch(pass, "embed", pass.rows, arguments));
  }

  const auto exponents = [&](i64 number) {
    return kWeights + (layout.start_of(number) + layout.layer.exponents()) * bytes;
  };
  // The first layer adds a delta of zero and mixes its values with themselves, to no effect.
  const Plan first_layer = LayerPlanner(pass, config, device).build(true);
  const Plan later_layer = LayerPlanner(pass, config, device).build(false);
  const Ref workspace = plan.reserve_for(first_layer);
  for (i64 number = 0; number < layout.sizes.layers; ++number) {
    plan.append_in(
        workspace, number == 0 ? first_layer : later_layer,
        {kWeights + layout.start_of(number) * bytes,
         kStates + number * kStateRows * pass.channels() * size_of(pass.state_type), x, delta,
         number == 0 ? first_projected : projected, first_projected + 2 * elements * bytes,
         heads_order, places, exponents(std::max<i64>(number - 1, 0))});
  }

  Launch last_norm = norm_launch(
      pass, "norm_out", pass.logit_rows(),
      {projected, x, delta, exponents(layout.sizes.layers - 1),
       kWeights + layout.last_norm() * bytes, sequences, pass.gives_all_logits ? 1 : 0});
  last_norm.dependent = text(config, "START") == "early";
  const StepId normed = plan.add("norms", std::move(last_norm));
  ModelProduct(pass, Product::head)
      .add_to(plan, config, kLogits, projected, kWeights + layout.head() * bytes, {normed});
  return plan;
}

}  // namespace hone::rwkv7_op
