#include "templates/rwkv7/model/plan/plan.hpp"

#include "core/config.hpp"
#include "templates/rwkv7/model/plan/layer.hpp"
#include "templates/rwkv7/model/plan/one_token.hpp"
#include "templates/rwkv7/model/plan/products.hpp"
#include "templates/rwkv7/model/plan/spans.hpp"

namespace hone::rwkv7_op {
namespace {

class ModelPlanner {
 public:
  ModelPlanner(const Pass& pass, const Config& config, const DeviceInfo& device)
      : pass_(pass),
        layout_(pass.weights),
        config_(config),
        device_(device),
        arrays_(Activations::reserve(plan_, pass, config, "")),
        first_projected_(reserve_projections("first layer's projections")),
        projected_(reserve_projections("projections")),
        sequences_(reserve_table("sequences", pass.sequences.batch)),
        heads_order_(sequences_),
        prompts_(sequences_) {}

  Plan build() && {
    add_embedding();
    // The first layer adds a delta of zero and mixes its values with themselves, to no effect.
    const Plan opening = first_half(pass_, config_, device_, true);
    const Plan first = first_half(pass_, config_, device_, false);
    const Plan second = second_half(pass_, config_, device_, false);
    const Ref of_first = plan_.reserve_for(first);
    const Ref of_second = plan_.reserve_for(second);
    const bool trims = text(config_, "LAST_LAYER") == "needed";
    for (i64 number = 0; number <= last_layer(); ++number) {
      const std::vector<Ref> operands = operands_of(number).list();
      plan_.append_in(of_first, number == 0 ? opening : first, operands);
      if (number < last_layer() || !trims) plan_.append_in(of_second, second, operands);
    }
    if (trims) {
      add_trimmed_end();
    } else {
      add_logits(arrays_, sequences_, config_);
    }
    return std::move(plan_);
  }

 private:
  i64 last_layer() const { return layout_.sizes.layers - 1; }
  Ref weight(i64 offset) const { return kWeights + offset * size_of(pass_.type()); }

  Ref reserve_projections(const char* name) {
    return plan_.reserve(name, pass_.rows * layout_.layer.input_columns() * size_of(pass_.type()));
  }
  Ref reserve_table(const char* name, i64 count) {
    return plan_.reserve(name, count * i64{sizeof(Sequence)});
  }

  LayerOperands operands_of(i64 number) const {
    return {.arrays = arrays_,
            .weights = weight(layout_.start_of(number)),
            .state = kStates + number * kStateRows * pass_.channels() * size_of(pass_.state_type),
            .earlier_weights = weight(layout_.start_of(std::max<i64>(number - 1, 0))),
            .projected = number == 0 ? first_projected_ : projected_,
            .first_values = first_projected_ + 2 * pass_.array_bytes(),
            .sequences = heads_order_,
            .prompts = prompts_};
  }

  void add_embedding() {
    std::vector<KernelArgument> arguments(
        {arrays_.x, arrays_.delta, sequences_, arrays_.places, kTokens, kStarts, kSlots,
         weight(layout_.first_norm()), weight(layout_.embeddings()),
         static_cast<int>(layout_.sizes.vocabulary), static_cast<int>(pass_.sequences.batch),
         static_cast<int>(pass_.slots)});
    if (!pass_.is_ragged()) {
      plan_.add("norms", norm_launch(pass_, "embed", pass_.rows, arguments));
      return;
    }
    const int prompts = SpanSteps::prompts(config_);
    heads_order_ = reserve_table("longest first", pass_.sequences.batch);
    prompts_ = prompts > 0 ? reserve_table("prompts", prompts) : heads_order_;
    arguments.insert(arguments.end(), {heads_order_, prompts_, prompts});
    plan_.add("norms",
              norm_launch(pass_, "embed_ragged", pass_.rows, arguments, {.file = "ragged.cuh"}));
  }

  /// The last layer's second half, on two rows of each sequence. It is too short to be tuned.
  void add_trimmed_end() {
    Pass trimmed = pass_;
    trimmed.sequences.tokens = 2;
    trimmed.rows = trimmed.sequences.rows();
    const Config config = default_model_config(trimmed, device_);
    LayerOperands operands = operands_of(last_layer());
    const Activations& own = operands.arrays =
        Activations::reserve(plan_, trimmed, config, "last rows' ");
    const Ref sequences = reserve_table("last rows' sequences", pass_.sequences.batch);
    Launch copy = norm_launch(pass_, "last_rows", trimmed.rows,
                              {own.midway, own.gated, own.unrounded(trimmed), sequences, own.places,
                               arrays_.midway, arrays_.gated, arrays_.unrounded(pass_), sequences_},
                              {.file = "last_rows.cuh"});
    copy.dependent = text(config_, "START") == "early";
    plan_.add("norms", std::move(copy));
    plan_.append(second_half(trimmed, config, device_, true), operands.list());
    add_logits(own, sequences, config);
  }

  void add_logits(const Activations& of, Ref sequences, const Config& config) {
    const i64 layer = layout_.start_of(last_layer());
    Launch norm =
        norm_launch(pass_, "norm_out", pass_.logit_rows(),
                    {projected_, of.x, of.delta, weight(layer + layout_.layer.exponents()), of.pre,
                     of.large, of.marks, weight(layer + layout_.layer.value()), layout_.layer.ffn,
                     weight(layout_.last_norm()), sequences, pass_.gives_all_logits ? 1 : 0},
                    {.squares = has_fused_squares(config)});
    norm.dependent = text(config_, "START") == "early";
    const StepId normed = plan_.add("norms", std::move(norm));
    ModelProduct(pass_, Product::head)
        .add_to(plan_, config, device_, kLogits, projected_, weight(layout_.head()), {normed});
  }

  const Pass& pass_;
  const WeightLayout& layout_;
  const Config& config_;
  const DeviceInfo& device_;
  Plan plan_;
  Activations arrays_;
  Ref first_projected_, projected_;
  Ref sequences_, heads_order_, prompts_;
};

}  // namespace

Plan model_plan(const Pass& pass, const Config& config, const DeviceInfo& device) {
  return is_persistent(config) ? one_token_plan(pass, config, device)
                               : ModelPlanner(pass, config, device).build();
}

}  // namespace hone::rwkv7_op
