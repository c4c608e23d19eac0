#include "templates/trimul/backward/unfused.hpp"

#include "hone/op/steps.hpp"
#include "templates/trimul/backward/operands.hpp"

namespace hone::trimul_op {
namespace {

// The gradients of weights are few sums of very many terms, which cuBLAS splits in here.
constexpr i64 kSplitSumsBytes = 16 << 20;

class UnfusedBackwardPlanner {
 public:
  UnfusedBackwardPlanner(const Sizes& sizes, DType real)
      : sizes_(sizes),
        real_(real),
        dim_(sizes.form.dim),
        hidden_(sizes.form.hidden),
        gate_width_(sizes.form.gates_after ? dim_ : hidden_),
        rows_(4 * hidden_ + gate_width_),
        pairs_(sizes.pairs()),
        x_{planes("normalised x", dim_), planes("z", dim_), planes("scales of x", 1), kNormWeight,
           dim_},
        t_{planes("normalised t", hidden_), planes("norm of t", hidden_), planes("scales of t", 1),
           kOutNormWeight, hidden_},
        projections_(planes("projections", rows_)),
        sides_(planes("a and b", 2 * hidden_)),
        upstream_(planes("dy", dim_)),
        spare_(planes("spare", std::max(gate_width_, hidden_))),
        of_x_(plan_.reserve("weights of x", bytes(i64{rows_} * dim_))),
        of_t_(plan_.reserve("weights of t", bytes(i64{dim_} * hidden_))),
        sums_(plan_.reserve("gradients of weights", bytes(i64{rows_} * dim_))),
        scratch_(plan_.reserve("gemm scratch", kSplitSumsBytes)) {}

  Plan build() && {
    repeat_forward();
    pointwise("to_planes", {upstream_, kDy, pairs_, dim_});
    sizes_.form.gates_after ? gate_after() : gate_before();
    through(t_, t_.out);

    const std::array gradients = {t_.normed, spare_};
    for (const Gemm& product :
         side_gradients(sizes_, real_, sizes_.n, gradients, {sides_, side(1)}, t_.out))
      multiply(product);
    for (const int index : {0, 1}) gate_side("gate_gradient", gradients[index], index);

    multiply({rows_, dim_, pairs_, 1, of(projections_), of(x_.out, true), {sums_, real_, dim_}});
    for (int layer = 0; layer <= kOutGate - kLeftProj; ++layer) {
      put_gradients(kLeftProj + layer, kLeftProjBias + layer, sums_ + bytes(first_weight(layer)),
                    projection(layer), width_of(layer), dim_);
    }
    multiply({dim_, pairs_, rows_, 1, {of_x_, real_, dim_, 0, true}, of(projections_), of(x_.out)});
    through(x_, x_.out);
    pointwise("to_rows", {kDx, x_.out, kDy, sizes_.is_residual ? 1 : 0, pairs_, dim_}, sizes_.type);
    return std::move(plan_);
  }

 private:
  struct Norm {
    Ref normed;
    Ref out;  ///< With the weight and the bias. Later its gradient takes its place.
    Ref scales;
    int weight;  ///< The bias is the next Weight.
    int width;
  };

  // For gate() in unfused.cuh.
  static constexpr int kWithBias = 1;
  static constexpr int kWithMask = 2;

  static Ref weight(int index) { return {kFirstWeight + index}; }
  static Ref gradient(int index) { return {kFirstGradient + index}; }

  i64 bytes(i64 elements) const { return elements * size_of(real_); }
  Ref planes(const char* name, int channels) {
    return plan_.reserve(name, bytes(channels * pairs_));
  }
  Matrices of(Ref planes, bool transposed = false) const {
    return {planes, real_, pairs_, 0, transposed};
  }

  // The layers that meet x are numbered from kLeftProj.
  int width_of(int layer) const { return layer < 4 ? hidden_ : gate_width_; }
  i64 first_weight(int layer) const { return i64{layer} * hidden_ * dim_; }
  Ref projection(int layer) const { return projections_ + bytes(layer * pairs_ * hidden_); }
  Ref side(int index) const { return sides_ + bytes(index * pairs_ * hidden_); }

  void repeat_forward() {
    for (int layer = 0; layer <= kOutGate - kLeftProj; ++layer) {
      add(convert_step(of_x_ + bytes(first_weight(layer)), real_, weight(kLeftProj + layer),
                       sizes_.weight_type, i64{width_of(layer)} * dim_));
    }
    add(convert_step(of_t_, real_, weight(kToOut), sizes_.weight_type, i64{dim_} * hidden_));
    pointwise("to_planes", {x_.normed, kX, pairs_, dim_});
    normalise(x_);
    multiply({rows_, pairs_, dim_, 1, {of_x_, real_, dim_}, of(x_.out), of(projections_)});
    sizes_.saves ? read_saved() : contract();
    normalise(t_);
  }

  void read_saved() {
    i64 index = 0;
    for (const Ref planes : {sides_, side(1), t_.normed}) {
      pointwise("from_saved", {planes, kGivenPlanes + index * 2 * sizes_.padded_pairs() * hidden_,
                               kGivenUnits + index * 4 * sizes_.batch * hidden_, sizes_.n,
                               sizes_.pitch(), pairs_, hidden_});
      ++index;
    }
  }

  void contract() {
    const i64 n = sizes_.n;
    for (const int index : {0, 1}) gate_side("gate", side(index), index);
    multiply({n,
              n,
              n,
              i64{sizes_.batch} * hidden_,
              {sides_, real_, n, n * n, sizes_.incoming},
              {side(1), real_, n, n * n, !sizes_.incoming},
              {t_.normed, real_, n, n * n}});
  }

  void gate_after() {
    multiply({dim_, pairs_, hidden_, 1, {of_t_, real_, hidden_}, of(t_.out), of(spare_)});
    gate_output("gate_gradient", upstream_, spare_, kWithBias);
    through_output(spare_, t_.out);
  }

  void gate_before() {
    gate_output("gate", spare_, t_.out, 0);
    through_output(upstream_, spare_);
    gate_output("gate_gradient", spare_, t_.out, 0);
  }

  /// From the gradient of the output projection to that of its `input`, which it overwrites.
  void through_output(Ref upstream, Ref input) {
    multiply({dim_, hidden_, pairs_, 1, of(upstream), of(input, true), {sums_, real_, hidden_}});
    put_gradients(kToOut, kToOutBias, sums_, upstream, dim_, hidden_);
    multiply({hidden_, pairs_, dim_, 1, {of_t_, real_, hidden_, 0, true}, of(upstream), of(input)});
  }

  void normalise(const Norm& norm) {
    pointwise("layer_norm",
              {norm.out, norm.normed, norm.scales, weight(norm.weight), weight(norm.weight + 1),
               ScalarOperand{kFirstWeight + kEpsilon}, pairs_, norm.width});
  }

  /// From the gradient of a norm's output to those of its input, its weight and its bias.
  void through(const Norm& norm, Ref upstream) {
    sum_over_pairs(gradient(norm.weight), sizes_.norm_type, upstream, norm.normed, norm.width);
    sum_over_pairs(gradient(norm.weight + 1), sizes_.norm_type, upstream, {}, norm.width);
    pointwise("layer_norm_gradient",
              {upstream, norm.normed, norm.scales, weight(norm.weight), pairs_, norm.width});
  }

  void gate_side(const char* entry, Ref result, int index) {
    for_each_channel(
        entry, hidden_,
        {result, projection(index), weight(kLeftProjBias + index), projection(2 + index),
         weight(kLeftGateBias + index), kMask, kWithBias | kWithMask, pairs_});
  }

  void gate_output(const char* entry, Ref result, Ref values, int given) {
    for_each_channel(entry, gate_width_,
                     {result, values, weight(kToOutBias), projection(4), weight(kOutGateBias),
                      kMask, given, pairs_});
  }

  void put_gradients(int matrix, int bias, Ref sums, Ref upstream, int rows, int columns) {
    add(convert_step(gradient(matrix), out_type(sizes_.weight_type), sums, real_,
                     i64{rows} * columns));
    sum_over_pairs(gradient(bias), sizes_.weight_type, upstream, {}, rows);
  }

  void sum_over_pairs(Ref sums, DType type, Ref values, std::optional<Ref> factors, int channels) {
    Launch sum = launch("sum_over_pairs",
                        {sums, values, factors.value_or(values), factors ? 1 : 0, pairs_}, type);
    sum.grid = {channels};
    sum.block = {std::min<i64>(round_up(ceil_div(pairs_, 16), 32), 1024)};
    sum.persistent = false;
    add(std::move(sum));
  }

  void for_each_channel(const char* entry, int channels, std::vector<KernelArgument> arguments) {
    Launch made = launch(entry, std::move(arguments), sizes_.type);
    made.grid = {ceil_div(made.grid.x, 4), channels};
    made.persistent = false;
    add(std::move(made));
  }

  void pointwise(const char* entry, std::vector<KernelArgument> arguments,
                 std::optional<DType> out = {}) {
    add(launch(entry, std::move(arguments), out.value_or(sizes_.type)));
  }

  DType out_type(DType of_operand) const { return real_ == DType::f64 ? DType::f32 : of_operand; }

  Launch launch(const std::string& entry, std::vector<KernelArgument> arguments, DType out) const {
    return launch_over(pairs_, "trimul/backward/kernels/unfused.cuh", "hone::trimul_op::" + entry,
                       {{"REAL", type_constant(real_)},
                        {"TYPE", type_constant(sizes_.type)},
                        {"MASK", type_constant(sizes_.mask_type)},
                        {"WEIGHT", type_constant(sizes_.weight_type)},
                        {"NORM", type_constant(sizes_.norm_type)},
                        {"OUT", type_constant(out_type(out))}},
                       std::move(arguments));
  }

  void multiply(Gemm gemm) {
    gemm.allow_tf32 = sizes_.form.parts == 1;
    gemm.scratch = scratch_;
    gemm.scratch_bytes = kSplitSumsBytes;
    add(gemm);
  }

  void add(Work work) { plan_.add("unfused", std::move(work)); }

  const Sizes& sizes_;
  DType real_;
  int dim_;
  int hidden_;
  int gate_width_;
  int rows_;  ///< Of all the layers that meet x.
  i64 pairs_;
  Plan plan_;
  Norm x_, t_;
  Ref projections_, sides_, upstream_, spare_, of_x_, of_t_, sums_, scratch_;
};

}  // namespace

Plan unfused_backward_plan(const Sizes& sizes, DType real) {
  return UnfusedBackwardPlanner(sizes, real).build();
}

}  // namespace hone::trimul_op
