#include <algorithm>

#include "templates/rwkv7/model/checks.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr i64 kReal = sizeof(double);

class ExactPlanner {
 public:
  ExactPlanner(const Pass& pass, Ref expected)
      : pass_(pass),
        layout_(pass.weights),
        c_(pass.channels()),
        logits_(expected),
        states_(expected + pass.logit_rows() * layout_.sizes.vocabulary * kReal),
        x_(arrays("x", c_)),
        normed_(arrays("normed", c_)),
        mixed_(arrays("mixed", 6 * c_)),
        projected_(arrays("projected", layout_.layer.input_columns())),
        lifted_(arrays("lifted", kLowRanks * c_)),
        keys_(arrays("keys, and room for a state", 4 * c_)),
        v_first_(arrays("first values", c_)),
        pre_(arrays("pre", layout_.sizes.ffn)),
        vectors_(plan_.reserve("vectors", layout_.layer.inputs() * kReal)),
        matrix_(
            plan_.reserve("matrix", c_ * kReal *
                                        std::max({i64{layout_.layer.input_columns()},
                                                  layout_.sizes.ffn, layout_.sizes.vocabulary}))) {}

  Plan build() && {
    widen(states_, kStates, pass_.state_type, pass_.slots * pass_.slot_size());
    step("embed", pass_.rows * c_, {x_, kTokens, weight(layout_.embeddings()), pass_.rows, c_});
    norm(x_, layout_.first_norm());
    for (i64 number = 0; number < layout_.sizes.layers; ++number) {
      start_ = layout_.start_of(number);
      state_ = states_ + number * kStateRows * c_ * kReal;
      time_mix(number == 0);
      mix(LayerVector::ln2_weight, 1, 1);
      multiply(Product::key, pre_, mixed_);
      apply("relu_square", layout_.sizes.ffn, {pre_, pre_});
      widen(matrix_, weight(start_ + layout_.layer.value()), pass_.type(), layout_.sizes.ffn * c_);
      plan_.add("reference", Gemm{.m = pass_.rows,
                                  .n = c_,
                                  .k = layout_.sizes.ffn,
                                  .a = {pre_, DType::f64, layout_.sizes.ffn},
                                  .b = {matrix_, DType::f64, c_},
                                  .c = {x_, DType::f64, c_},
                                  .beta = 1});
    }
    norm(normed_, layout_.last_norm());
    const i64 batch = pass_.sequences.batch;
    if (!pass_.gives_all_logits)
      step("last_rows", batch * c_, {x_, normed_, kStarts, batch, pass_.rows, c_});
    start_ = layout_.head();
    multiply(Product::head, logits_, pass_.gives_all_logits ? normed_ : x_);
    return std::move(plan_);
  }

 private:
  Ref arrays(const char* name, i64 columns) {
    return plan_.reserve(name, pass_.rows * columns * kReal);
  }
  Ref at(Ref arrays, i64 column) const { return arrays + column * pass_.rows * kReal; }
  Ref weight(i64 offset) const { return kWeights + offset * size_of(pass_.type()); }
  Ref vector(LayerVector which) const { return vectors_ + layout_.layer.vector(which) * kReal; }

  void widen(Ref out, Ref in, DType type, i64 count) {
    plan_.add("reference", convert_step(out, DType::f64, in, type, count));
  }

  void step(const std::string& name, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add(
        "reference",
        launch_over(threads, "rwkv7/model/reference.cuh", "hone::rwkv7_reference::exact_" + name,
                    {{"TYPE", type_constant(pass_.type())}}, std::move(arguments)));
  }

  void by_sequence(const std::string& name, std::vector<KernelArgument> arguments) {
    const i64 batch = pass_.sequences.batch;
    arguments.insert(arguments.end(), {kStarts, kSlots, pass_.slot_size(), batch, pass_.rows, c_});
    step(name, batch * c_, std::move(arguments));
  }

  /// An operator's own reference.
  void apply(const std::string& name, i64 width, std::vector<KernelArgument> arguments) {
    arguments.insert(arguments.end(), {pass_.rows, i64{1}, width, width});
    plan_.add("reference", launch_over(pass_.rows * width, "rwkv7/reference.cuh",
                                       "hone::rwkv7_reference::exact_" + name,
                                       {{"TYPE", "f64"}, {"STATE", "f64"}}, std::move(arguments)));
  }

  void norm(Ref out, i64 offset) {
    step("norm", 32 * pass_.rows, {out, x_, weight(offset), pass_.rows, c_});
  }

  void mix(LayerVector norm_weight, int count, int state_row) {
    const i64 offset = start_ + layout_.layer.vector(norm_weight);
    norm(normed_, offset);
    by_sequence("mixes",
                {mixed_, normed_, state_ + state_row * c_ * kReal, weight(offset + 2 * c_), count});
  }

  void multiply(Product product, Ref out, Ref in) {
    for (int index = 0; index < LayerLayout::segments(product); ++index) {
      const Segment of =
          layout_.layer.segment(product, index, static_cast<int>(layout_.sizes.vocabulary));
      const Ref result = at(out, of.out_column);
      widen(matrix_, weight(start_ + of.weights), pass_.type(), i64{of.n} * of.k);
      plan_.add("reference", Gemm{.m = product == Product::head ? pass_.logit_rows() : pass_.rows,
                                  .n = of.n,
                                  .k = of.k,
                                  .a = {at(in, of.in_column), DType::f64, of.k},
                                  .b = {matrix_, DType::f64, of.k, 0, true},
                                  .c = {result, DType::f64, of.n},
                                  .beta = out == x_ ? 1.0 : 0.0});
      if (of.function != Function::identity)
        apply(of.function == Function::tanh ? "act_tanh" : "act_sigmoid", of.n, {result, result});
    }
  }

  void time_mix(bool is_first) {
    using enum LayerVector;
    const Ref v = at(projected_, 2 * c_);
    const Ref w = at(lifted_, kOfW * c_);
    widen(vectors_, weight(start_), pass_.type(), layout_.layer.inputs());
    mix(ln1_weight, 6, 0);
    multiply(Product::inputs, projected_, mixed_);
    multiply(Product::low_rank, lifted_, projected_);
    apply("add_vec", c_, {w, w, vector(w0)});
    step("decay", pass_.rows * c_, {w, pass_.rows * c_});
    apply("tmix_kk_a_gate", c_,
          {keys_, at(projected_, c_), vector(k_k), vector(a0), at(lifted_, kOfA * c_), vector(k_a),
           x_, x_});
    if (is_first) {
      widen(v_first_, v, DType::f64, pass_.rows * c_);
    } else {
      apply("tmix_vres_gate", c_, {v, v, v_first_, vector(v0), at(lifted_, kOfV * c_)});
    }
    by_sequence("recurrence", {normed_, projected_, w, keys_, v, state_ + 2 * c_ * kReal});
    apply("tmix_lnx_rkvres_xg", c_,
          {mixed_, normed_, projected_, keys_, v, vector(r_k), vector(lnx_weight), vector(lnx_bias),
           at(lifted_, kOfG * c_)});
    multiply(Product::output, x_, mixed_);
  }

  const Pass& pass_;
  const WeightLayout& layout_;
  i64 c_;
  Plan plan_;
  Ref logits_, states_, x_, normed_, mixed_, projected_, lifted_, keys_, v_first_, pre_, vectors_,
      matrix_;
  i64 start_ = 0;  ///< Of the weights of the layer at hand.
  Ref state_;
};

}  // namespace

Plan exact_model_plan(const Pass& pass, Ref expected) {
  return ExactPlanner(pass, expected).build();
}

}  // namespace hone::rwkv7_op
