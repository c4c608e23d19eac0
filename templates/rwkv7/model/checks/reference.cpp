#include "templates/rwkv7/model/checks/reference.hpp"

#include <algorithm>

namespace hone::rwkv7_op {
namespace {

constexpr i64 kReal = sizeof(double);

int significant_bits(DType type) { return type == DType::f16 ? 11 : 8; }

class ReferencePlanner {
 public:
  ReferencePlanner(const Pass& pass, const Expected& expected, bool is_plain)
      : pass_(pass),
        layout_(pass.weights),
        expected_(expected),
        is_plain_(is_plain),
        c_(pass.channels()),
        layer_state_size_(kStateRows * c_),
        x_(arrays("x", c_)),
        normed_(arrays("normed", c_)),
        mixed_(arrays("mixed", 6 * c_)),
        projected_(arrays("projected", layout_.layer.input_columns())),
        lifted_(arrays("lifted", kLowRanks * c_)),
        keys_(arrays("keys, and room for a state", 4 * c_)),
        v_first_(arrays("first values", c_)),
        pre_(arrays("pre", layout_.sizes.ffn)),
        vectors_(plan_.reserve("vectors", layout_.layer.exponents() * kReal)),
        logits_(expected.logits) {
    const i64 widest = std::max(i64{layout_.layer.input_columns()}, layout_.sizes.ffn);
    matrix_ = plan_.reserve(
        "matrix", c_ * std::max(widest, layout_.sizes.vocabulary) * size_of(product_type()));
    if (!is_plain) return;
    const i64 bytes = size_of(DType::f32);
    operand_ = plan_.reserve("operand", pass.rows * widest * bytes);
    result_ = plan_.reserve("result", std::max(pass.rows * widest, expected.logit_count) * bytes);
    logits_ = plan_.reserve("logits", expected.logit_count * kReal);
    state_ = plan_.reserve("a layer's states", pass.slots * layer_state_size_ * kReal);
  }

  Plan build(const std::vector<i64>& layers) && {
    if (is_plain_) {
      plan_.add("reference",
                clear_step(expected_.plain_logit_errors, 2 * Expected::kErrorsBytes / 4));
    } else {
      widen(expected_.states, kStates, pass_.state_type, expected_.state_count);
    }
    step("embed", pass_.rows * c_, {x_, kTokens, weight(layout_.embeddings()), pass_.rows, c_});
    norm(x_, layout_.first_norm());
    for (const i64 number : layers) layer(number);
    norm(normed_, layout_.last_norm());
    const i64 batch = pass_.sequences.batch;
    if (!pass_.gives_all_logits)
      step("last_rows", batch * c_, {x_, normed_, kStarts, batch, pass_.rows, c_});
    start_ = layout_.head();
    multiply(Product::head, logits_, pass_.gives_all_logits ? normed_ : x_);
    if (const i64 count = expected_.logit_count; is_plain_)
      plain("tally_plain", count,
            {expected_.plain_logit_errors, logits_, expected_.logits, count, count, count});
    return std::move(plan_);
  }

 private:
  /// TF32 is exact for rounded operands, and much quicker than fp64.
  DType product_type() const { return is_plain_ ? DType::f32 : DType::f64; }

  Ref arrays(const char* name, i64 columns) {
    return plan_.reserve(name, pass_.rows * columns * kReal);
  }
  Ref at(Ref arrays, i64 column) const { return arrays + column * pass_.rows * kReal; }
  Ref weight(i64 offset) const { return kWeights + offset * size_of(pass_.type()); }
  Ref vector(LayerVector which) const { return vectors_ + layout_.layer.vector(which) * kReal; }

  void widen(Ref out, Ref in, DType type, i64 count) {
    plan_.add("reference", convert_step(out, DType::f64, in, type, count));
  }

  Launch exact_step(const std::string& name, i64 threads,
                    std::vector<KernelArgument> arguments) const {
    return launch_over(threads, "rwkv7/model/checks/reference.cuh",
                       "hone::rwkv7_reference::exact_" + name + "<>",
                       {{"TYPE", type_constant(pass_.type())}}, std::move(arguments));
  }

  void step(const std::string& name, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add("reference", exact_step(name, threads, std::move(arguments)));
  }

  void plain(const std::string& name, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add("reference", plain_step(pass_, name, threads, std::move(arguments)));
  }

  void round(Ref values, i64 columns) {
    const i64 count = pass_.rows * columns;
    if (is_plain_) plain("plain_round", count, {values, count, significant_bits(pass_.type())});
  }

  void by_sequence(const std::string& name, std::vector<KernelArgument> arguments) {
    const i64 batch = pass_.sequences.batch;
    arguments.insert(arguments.end(),
                     {kStarts, kSlots, is_plain_ ? layer_state_size_ : pass_.slot_size(), batch,
                      pass_.rows, c_});
    Launch launch = exact_step(name, batch * c_, std::move(arguments));
    // A thread walks through a whole sequence, so few sequences need small blocks to use every SM.
    constexpr i64 kThreads = 32;
    launch.grid.x *= launch.block.x / kThreads;
    launch.block.x = kThreads;
    plan_.add("reference", std::move(launch));
  }

  /// An operator's own reference.
  void apply(const std::string& name, i64 width, std::vector<KernelArgument> arguments) {
    arguments.insert(arguments.end(), {pass_.rows, i64{1}, width, width});
    plan_.add("reference", launch_over(pass_.rows * width, "rwkv7/checks/reference.cuh",
                                       "hone::rwkv7_reference::exact_" + name + "<>",
                                       {{"TYPE", "f64"}, {"STATE", "f64"}}, std::move(arguments)));
  }

  void norm(Ref out, i64 offset) {
    step("norm", 32 * pass_.rows, {out, x_, weight(offset), pass_.rows, c_});
  }

  void mix(LayerVector norm_weight, int count, int state_row) {
    const i64 offset = start_ + layout_.layer.vector(norm_weight);
    norm(normed_, offset);
    round(normed_, c_);
    by_sequence("mixes",
                {mixed_, normed_, state_ + state_row * c_ * kReal, weight(offset + 2 * c_), count});
  }

  /// out = in[rows, k] weights, which are [n, k] if they are transposed. It adds to x.
  void multiply(Ref out, Ref in, i64 rows, const Segment& of, bool is_transposed) {
    const DType type = product_type();
    const int bits = significant_bits(pass_.type());
    const bool adds = out == x_;
    plan_.add("reference", convert_step(matrix_, type, weight(start_ + of.weights), pass_.type(),
                                        i64{of.n} * of.k));
    if (is_plain_) plain("plain_operand", rows * of.k, {operand_, in, rows * of.k, bits});
    plan_.add("reference", Gemm{.m = rows,
                                .n = of.n,
                                .k = of.k,
                                .a = {is_plain_ ? operand_ : in, type, of.k},
                                .b = {matrix_, type, is_transposed ? of.k : of.n, 0, is_transposed},
                                .c = {is_plain_ ? result_ : out, type, of.n},
                                .beta = adds && !is_plain_ ? 1.0 : 0.0,
                                .allow_tf32 = is_plain_});
    if (is_plain_)
      plain("plain_result", rows * of.n, {out, result_, adds ? 1 : 0, rows * of.n, bits});
  }

  void multiply(Product product, Ref out, Ref in) {
    for (int index = 0; index < LayerLayout::segments(product); ++index) {
      const Segment of =
          layout_.layer.segment(product, index, static_cast<int>(layout_.sizes.vocabulary));
      const Ref result = at(out, of.out_column);
      multiply(result, at(in, of.in_column),
               product == Product::head ? pass_.logit_rows() : pass_.rows, of, true);
      if (of.function != Function::identity)
        apply(of.function == Function::tanh ? "act_tanh" : "act_sigmoid", of.n, {result, result});
    }
  }

  void time_mix(bool is_first) {
    using enum LayerVector;
    const Ref v = at(projected_, 2 * c_);
    const Ref w = at(lifted_, kOfW * c_);
    widen(vectors_, weight(start_), pass_.type(), layout_.layer.exponents());
    mix(ln1_weight, 6, 0);
    multiply(Product::inputs, projected_, mixed_);
    multiply(Product::low_rank, lifted_, projected_);
    apply("add_vec", c_, {w, w, vector(w0)});
    round(w, c_);
    step("decay", pass_.rows * c_, {w, pass_.rows * c_});
    apply("tmix_kk_a_gate", c_,
          {keys_, at(projected_, c_), vector(k_k), vector(a0), at(lifted_, kOfA * c_), vector(k_a),
           x_, x_});
    if (is_first) {
      widen(v_first_, v, DType::f64, pass_.rows * c_);
    } else {
      apply("tmix_vres_gate", c_, {v, v, v_first_, vector(v0), at(lifted_, kOfV * c_)});
    }
    round(keys_, 3 * c_);
    round(v, c_);
    by_sequence("recurrence", {normed_, projected_, w, keys_, v, state_ + 2 * c_ * kReal});
    round(normed_, c_);
    apply("tmix_lnx_rkvres_xg", c_,
          {mixed_, normed_, projected_, keys_, v, vector(r_k), vector(lnx_weight), vector(lnx_bias),
           at(lifted_, kOfG * c_)});
    multiply(Product::output, x_, mixed_);
  }

  void channel_mix() {
    const LayerLayout& layer = layout_.layer;
    mix(LayerVector::ln2_weight, 1, 1);
    multiply(Product::key, pre_, mixed_);
    apply("relu_square", layer.ffn, {pre_, pre_});
    multiply(x_, pre_, pass_.rows, {0, 0, layer.channels, layer.ffn, layer.value()}, false);
  }

  /// The plain pass keeps only this layer's states, since all of them may not fit twice.
  void layer(i64 number) {
    const i64 first = number * layer_state_size_;
    const i64 count = pass_.slots * layer_state_size_;
    const Ref exact_state = expected_.states + first * kReal;
    start_ = layout_.start_of(number);
    if (is_plain_) {
      plain("plain_state", count,
            {state_, kStates + first * size_of(pass_.state_type), count, layer_state_size_,
             pass_.slot_size()});
    } else {
      state_ = exact_state;
    }
    time_mix(number == 0);
    channel_mix();
    if (!is_plain_) return;
    if (pass_.state_type != DType::f32)
      plain("plain_round", count, {state_, count, significant_bits(pass_.state_type)});
    plain("tally_plain", count,
          {expected_.plain_state_errors, state_, exact_state, count, layer_state_size_,
           pass_.slot_size()});
  }

  const Pass& pass_;
  const WeightLayout& layout_;
  const Expected& expected_;
  bool is_plain_;
  i64 c_;
  i64 layer_state_size_;
  Plan plan_;
  Ref x_, normed_, mixed_, projected_, lifted_, keys_, v_first_, pre_, vectors_, logits_, matrix_;
  Ref operand_, result_;  ///< Of a product of the plain pass.
  i64 start_ = 0;         ///< Of the weights of the layer at hand.
  Ref state_;
};

}  // namespace

Launch plain_step(const Pass& pass, const std::string& name, i64 threads,
                  std::vector<KernelArgument> arguments) {
  return launch_over(threads, "rwkv7/model/checks/plain.cuh", "hone::rwkv7_reference::" + name,
                     {{"STATE", type_constant(pass.state_type)}}, std::move(arguments));
}

Plan reference_plan(const Pass& pass, const std::vector<i64>& layers, const Expected& expected) {
  const Plan exact = ReferencePlanner(pass, expected, false).build(layers);
  const Plan plain = ReferencePlanner(pass, expected, true).build(layers);
  std::vector<Ref> operands;
  for (int index = 0; index <= expected.logits.operand; ++index) operands.push_back({index});
  Plan plan;
  plan.append(exact, operands);
  plan.append(plain, operands);
  return plan;
}

}  // namespace hone::rwkv7_op
