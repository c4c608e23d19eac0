#include "templates/rwkv7/model/plan/layer.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/plan/products.hpp"
#include "templates/rwkv7/model/plan/spans.hpp"
#include "templates/rwkv7/wkv/op.hpp"

namespace hone::rwkv7_op {
namespace {

// As LayerOperands::list() numbers them.
constexpr Activations kOwn{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}};
constexpr LayerOperands kOf{kOwn, {9}, {10}, {11}, {12}, {13}, {14}, {15}};

class LayerPlanner {
 public:
  LayerPlanner(const Pass& pass, const Config& config, const DeviceInfo& device)
      : pass_(pass), layer_(pass.weights.layer), config_(config), device_(device) {}

  /// Kernels read the tables as soon as they start, so the first layer waits until those are made.
  Plan first_half(bool is_first_layer) && {
    const i64 bytes = size_of(pass_.type());
    lifted_ = plan_.reserve("low-rank results", kLowRanks * pass_.array_bytes());
    add("norms",
        norm_launch(
            pass_, "first_norm", pass_.rows,
            {kOwn.mixed, kOwn.midway, state(0), vector(LayerVector::ln1_weight),
             exponent(Exponent::r), kOwn.places, pass_.slot_size(), static_cast<int>(pass_.rows),
             kOwn.x, kOwn.delta, kOf.earlier_weights + layer_.exponents() * bytes, kOwn.pre,
             kOwn.large, kOwn.marks, kOf.earlier_weights + layer_.value() * bytes, layer_.ffn},
            {integer(config_, "NORM_ROWS"), !is_first_layer && has_fused_squares(config_)}),
        !is_first_layer);
    const std::vector<StepId> inputs =
        add_product(Product::inputs, kOf.projected, kOwn.mixed, plan_.ends());
    add_product(Product::low_rank, lifted_, kOf.projected, inputs);
    if (has_fused_heads(config_)) add_fused_heads();
    if (text(config_, "HEADS") == "chunked") add_spans();
    if (text(config_, "HEADS") == "operators") add_operators();
    return std::move(plan_);
  }

  Plan second_half(bool follows_tables) && {
    Config of_output = config_;
    if (follows_tables) of_output["START"] = "after";
    ModelProduct(pass_, Product::output)
        .add_to(plan_, of_output, device_, kOwn.delta, kOwn.gated, kOf.weights, {});
    add("norms", norm_launch(pass_, "second_norm", pass_.rows,
                             {kOwn.mixed, kOwn.x, state(1), vector(LayerVector::ln2_weight),
                              exponent(Exponent::ffn), kOwn.places, pass_.slot_size(),
                              static_cast<int>(pass_.rows), kOwn.midway, kOwn.delta, kOwn.gated,
                              kOwn.unrounded(pass_), weight(layer_.output()), kOwn.marks},
                             {integer(config_, "NORM_ROWS"), has_fused_squares(config_)}));
    std::optional<ModelProduct::Overflows> overflows;
    if (has_fused_squares(config_)) overflows = {kOwn.large, kOwn.marks};
    ModelProduct(pass_, Product::key, overflows)
        .add_to(plan_, config_, device_, kOwn.pre, kOwn.mixed, kOf.weights, plan_.ends());
    Projection down = pass_.down();
    down.rectifies = !overflows;
    plan_.append(down.plan(config_), {kOwn.delta, kOwn.pre, weight(layer_.value())});
    return std::move(plan_);
  }

 private:
  Ref weight(i64 offset) const { return kOf.weights + offset * size_of(pass_.type()); }
  Ref vector(LayerVector which) const { return weight(layer_.vector(which)); }
  Ref exponent(Exponent which) const {
    return weight(layer_.exponents()) + static_cast<int>(which) * i64{sizeof(int)};
  }
  Ref state(int row) const {
    return kOf.state + row * pass_.channels() * size_of(pass_.state_type);
  }
  Ref array(Ref arrays, int index) const { return arrays + index * pass_.array_bytes(); }

  /// Where branches meet, a step waits for all of them to end.
  void add(const char* stage, Launch launch, bool may_start_early = true) {
    launch.dependent =
        may_start_early && text(config_, "START") == "early" && plan_.ends().size() <= 1;
    plan_.add(stage, std::move(launch));
  }

  std::vector<StepId> add_product(Product product, Ref out, Ref in,
                                  const std::vector<StepId>& after) {
    return ModelProduct(pass_, product)
        .add_to(plan_, config_, device_, out, in, kOf.weights, std::vector(after));
  }

  /// Where the prompts go in chunks, most others have one token, and a kernel for just those is
  /// much the quicker.
  void add_fused_heads() {
    const bool has_longer = pass_.sequences.tokens > 1;
    const bool splits = has_longer && SpanSteps::prompts(config_) > 0;
    if (!has_longer || splits) add_heads(true, 1);
    if (has_longer) add_heads(false, splits ? 2 : 1);
  }

  void add_heads(bool of_one_token, int least_tokens) {
    const Sizes& sizes = pass_.sequences;
    const int rows = integer(config_, "HEAD_ROWS");
    add("heads",
        {.kernel = rwkv7_kernel("model/kernels/heads.cuh", "heads", sizes.type,
                                {{"STATE", type_constant(pass_.state_type)},
                                 {"ROWS", rows},
                                 {"ONE_TOKEN", of_one_token ? 1 : 0}}),
         .grid = {sizes.batch * sizes.channels / kHead},
         .block = {kHead * kStateLanes / rows},
         .shared_bytes = (of_one_token ? 1 : kHead / rows) * kFusedTokenBytes,
         .arguments = {kOwn.gated, kOwn.unrounded(pass_), kOf.projected, kOf.first_values, lifted_,
                       state(2), kOf.weights, kOf.sequences, pass_.slot_size(),
                       pass_.rows * sizes.channels, static_cast<int>(sizes.channels),
                       least_tokens}},
        sizes.tokens <= 16);
  }

  // The mixes have been used by now, so these two take their arrays.

  void add_spans() {
    for (Launch& launch : SpanSteps(pass_, device_)
                              .launches(plan_, config_,
                                        {kOwn.gated, kOwn.unrounded(pass_), array(kOwn.mixed, 2),
                                         array(kOwn.mixed, 1), state(2), kOf.projected,
                                         kOf.first_values, lifted_, kOf.weights, kOf.prompts}))
      add("heads", std::move(launch));
  }

  void add_operators() {
    const i64 channels = pass_.channels();
    const Ref v = array(kOwn.mixed, 1);
    const Ref y = kOwn.unrounded(pass_);
    const Ref bonuses =
        plan_.reserve("bonuses", pass_.rows * channels / kHead * size_of(DType::f32));
    add("heads", pass_.unfused(
                     "before_wkv", channels,
                     {kOwn.mixed, bonuses, kOf.projected, kOf.first_values, lifted_, kOf.weights}));
    const Launch wkv =
        wkv_launch(pass_.sequences, pass_.state_type, default_wkv_config(pass_.sequences, device_),
                   {y, kOf.projected, array(lifted_, kOfW), array(kOwn.mixed, 0), v,
                    array(kOwn.mixed, 2), array(kOwn.mixed, 3), state(2)},
                   {{kOf.sequences, pass_.slot_size(), exponent(Exponent::k)}});
    add("heads", wkv, wkv.dependent);
    add("heads", pass_.unfused("after_wkv", channels,
                               {kOwn.gated, y, v, bonuses, array(lifted_, kOfG), kOf.weights}));
  }

  const Pass& pass_;
  const LayerLayout& layer_;
  const Config& config_;
  const DeviceInfo& device_;
  Plan plan_;
  Ref lifted_;
};

}  // namespace

Activations Activations::reserve(Plan& plan, const Pass& pass, const Config& config,
                                 const std::string& prefix) {
  const i64 wide = pass.rows * pass.sequences.ffn * size_of(pass.type());
  const i64 floats = pass.rows * pass.channels() * size_of(DType::f32);
  const auto take = [&](const char* name, i64 bytes) { return plan.reserve(prefix + name, bytes); };
  return {take("x", floats),
          take("x between the mixes", floats),
          take("delta", floats),
          take("mixed", 6 * pass.array_bytes()),
          take("heads' output", pass.array_bytes()),
          take("pre", wide),
          take("pre-activations whose squares overflow", has_fused_squares(config) ? wide : 1),
          take("rows that have those", pass.rows * i64{sizeof(int)}),
          take("places", pass.rows * i64{sizeof(RowPlace)})};
}

std::vector<Ref> LayerOperands::list() const {
  return {arrays.x,     arrays.midway, arrays.delta,  arrays.mixed, arrays.gated, arrays.pre,
          arrays.large, arrays.marks,  arrays.places, weights,      state,        earlier_weights,
          projected,    first_values,  sequences,     prompts};
}

Launch norm_launch(const Pass& pass, const std::string& name, i64 rows,
                   std::vector<KernelArgument> arguments, const NormOptions& options) {
  return {.kernel = rwkv7_kernel("model/kernels/" + options.file, name, pass.type(),
                                 {{"STATE", type_constant(pass.state_type)},
                                  {"CHANNELS", pass.channels()},
                                  {"RUN", options.run},
                                  {"SQUARES", options.squares ? 1 : 0}}),
          .grid = {ceil_div(rows, options.run)},
          .block = {norm_threads(static_cast<int>(pass.channels()))},
          .arguments = std::move(arguments)};
}

bool has_fused_squares(const Config& config) {
  return text(config, "ALGORITHM") == "dense" && text(config, "KEY_METHOD") == "grouped";
}

bool has_fused_heads(const Config& config) {
  return text(config, "HEADS") == "fused" ||
         (text(config, "HEADS") == "chunked" && SpanSteps::prompts(config) > 0);
}

Plan first_half(const Pass& pass, const Config& config, const DeviceInfo& device,
                bool is_first_layer) {
  return LayerPlanner(pass, config, device).first_half(is_first_layer);
}

Plan second_half(const Pass& pass, const Config& config, const DeviceInfo& device,
                 bool follows_tables) {
  return LayerPlanner(pass, config, device).second_half(follows_tables);
}

}  // namespace hone::rwkv7_op
