#include "templates/pair/checks/unfused.hpp"

#include <array>

#include "hone/op/steps.hpp"

namespace hone::pair_op {
namespace {

constexpr i64 kFloatBytes = size_of(DType::f32);

/// As in unfused.cuh: of a sample, a row, a head and a place.
using Strides = std::array<i64, 4>;

struct AttentionArrays {
  Ref o;
  Ref q;
  Ref k;
  Ref v;
  Ref bias;
  Ref mask;
  std::array<Strides, 4> strides;  ///< Of q and o, of k and v, of the bias and of the mask.
};

struct DenseLayer {
  Ref weight;
  Ref bias;
  int outputs;
  int inputs;
  bool is_biased;
};

/// Adds the steps of unfused.cuh to a plan.
class Steps {
 public:
  Steps(DType type, DType half, int parts, int width, Arithmetic arithmetic)
      : constants_{{"TYPE", type_constant(type)},
                   {"HALF", type_constant(parts == 1 ? half : DType::f32)},
                   {"WIDTH", width}},
        rounds_(arithmetic == Arithmetic::rounded ? 1 : 0) {}

  Plan take() { return std::move(plan_); }

  Ref floats(i64 count) {
    return plan_.reserve("floats " + std::to_string(plan_.regions().size()), count * kFloatBytes);
  }

  Ref widened(Ref given, DType type, i64 count) {
    const Ref copy = floats(count);
    plan_.add("reference", convert_step(copy, DType::f32, given, type, count));
    return copy;
  }

  /// As a product reads it.
  Ref operand(Ref given, DType type, i64 count) {
    const Ref copy = widened(given, type, count);
    add("round", count, {copy, count, copy, 1, 0, rounds_});
    return copy;
  }

  template <class Linear>
  DenseLayer dense(const Layer& layer, Linear linear, int outputs, int inputs) {
    return {operand(weight_of(linear), layer.weight_type, i64{outputs} * inputs),
            operand(bias_of(linear), layer.weight_type, outputs), outputs, inputs, layer.is_biased};
  }

  void apply(const DenseLayer& dense, Ref out, Ref in, i64 rows) {
    plan_.add("reference", Gemm{.m = rows,
                                .n = dense.outputs,
                                .k = dense.inputs,
                                .a = {in, DType::f32, dense.inputs},
                                .b = {dense.weight, DType::f32, dense.inputs, 0, true},
                                .c = {out, DType::f32, dense.outputs}});
    const i64 count = rows * dense.outputs;
    add("round", count, {out, count, dense.bias, dense.outputs, dense.is_biased ? 1 : 0, rounds_});
  }

  Ref normalised(const Layer& layer) {
    const Ref z = floats(layer.pairs * layer.dim);
    add("layer_norm", layer.pairs,
        {z, kX, widened(kNormWeight, layer.norm_type, layer.dim),
         widened(kNormBias, layer.norm_type, layer.dim), layer.pairs, layer.dim, kUsualEpsilon,
         rounds_});
    return z;
  }

  void activate(Activation activation, Ref values, Ref gates, i64 count) {
    add("activate", count, {values, gates, count, static_cast<int>(activation), rounds_});
  }

  void finish(Ref y, i64 count, int dim, std::optional<Ref> factors, bool is_residual) {
    add("finish", count,
        {y, count, factors.value_or(y), dim, factors ? 1 : 0, kX, is_residual ? 1 : 0, rounds_});
  }

  void attend(const Attention& attention, const AttentionArrays& arrays) {
    const i64 count = attention.rows() * attention.heads * attention.queries;
    Launch launch =
        step("attend", count, {arrays.o, arrays.q, arrays.k, arrays.v, arrays.bias, arrays.mask});
    for (const Strides& strides : arrays.strides) {
      launch.structs.push_back({launch.arguments.size(), {0, 8, 16, 24}});
      launch.arguments.insert(launch.arguments.end(), strides.begin(), strides.end());
    }
    launch.arguments.insert(launch.arguments.end(),
                            {count, attention.n, attention.heads, attention.queries, attention.keys,
                             attention.is_masked ? 1 : 0, rounds_});
    plan_.add("reference", std::move(launch));
  }

 private:
  Launch step(const std::string& name, i64 count, std::vector<KernelArgument> arguments) const {
    return launch_over(count, "pair/checks/unfused.cuh", "hone::pair_op::unfused_" + name,
                       constants_, std::move(arguments));
  }

  void add(const std::string& name, i64 count, std::vector<KernelArgument> arguments) {
    plan_.add("reference", step(name, count, std::move(arguments)));
  }

  Plan plan_;
  Config constants_;
  int rounds_;
};

}  // namespace

Plan unfused_attention(const Attention& attention, Arithmetic arithmetic, Ref result) {
  const i64 n = attention.n;
  const i64 keys = attention.keys;
  const i64 plane = attention.queries * keys;
  Steps steps(attention.out_type, attention.half, attention.parts, attention.width, arithmetic);
  const auto heads = [&](Ref given, int length) {
    return steps.operand(given, attention.out_type, attention.elements(length));
  };
  const auto strides = [&](i64 length) {
    const i64 head = length * attention.width;
    return Strides{n * attention.heads * head, attention.heads * head, head, attention.width};
  };
  steps.attend(
      attention,
      {result,
       heads(core::kQ, attention.queries),
       heads(core::kK, attention.keys),
       heads(core::kV, attention.keys),
       steps.widened(core::kBias, attention.bias_type, attention.batch * attention.heads * plane),
       steps.widened(core::kMask, attention.mask_type, attention.rows() * keys),
       {strides(attention.queries), strides(keys), Strides{attention.heads * plane, keys, plane, 1},
        Strides{n * keys, keys, 0, 1}}});
  steps.finish(result, attention.elements(attention.queries), 1, std::nullopt, false);
  return steps.take();
}

Plan unfused_update(const Update& update, Arithmetic arithmetic, Ref result) {
  using enum AttentionLinear;
  const Layer& layer = update.layer;
  const i64 n = update.attention.n;
  Steps steps(layer.type, layer.half, layer.parts, layer.head_width, arithmetic);
  const Ref z = steps.normalised(layer);
  const auto project = [&](AttentionLinear linear, int outputs) {
    const Ref out = steps.floats(layer.pairs * outputs);
    steps.apply(steps.dense(layer, linear, outputs, layer.dim), out, z, layer.pairs);
    return out;
  };
  // Every array has its pairs in the order of x.
  const auto strides = [&](i64 channels, i64 head, bool is_transposed) {
    return Strides{n * n * channels, is_transposed ? channels : n * channels, head,
                   is_transposed ? n * channels : channels};
  };
  const Strides of_heads = strides(layer.hidden, layer.head_width, update.is_ending);
  const Ref o = project(query, layer.hidden);
  const Ref k = project(key, layer.hidden);
  steps.attend(update.attention,
               {o,
                o,
                k,
                project(value, layer.hidden),
                project(pair_bias, update.attention.heads),
                steps.widened(kMask, layer.mask_type, layer.pairs),
                {of_heads, of_heads,
                 strides(update.attention.heads, 1, update.is_ending != update.transposes_bias),
                 strides(1, 0, update.is_ending)}});
  steps.apply(steps.dense(layer, gate, layer.hidden, layer.dim), k, z, layer.pairs);
  steps.activate(Activation::gate, o, k, layer.pairs * layer.hidden);
  steps.apply(steps.dense(layer, to_out, layer.dim, layer.hidden), result, o, layer.pairs);
  steps.finish(result, layer.pairs * layer.dim, layer.dim, std::nullopt, layer.is_residual);
  return steps.take();
}

Plan unfused_transition(const Layer& layer, Arithmetic arithmetic, Ref result) {
  Steps steps(layer.type, layer.half, layer.parts, layer.head_width, arithmetic);
  const Ref z = steps.normalised(layer);
  const DenseLayer gate = steps.dense(layer, TransitionLinear::gate, layer.hidden, layer.dim);
  const DenseLayer up = steps.dense(layer, TransitionLinear::up, layer.hidden, layer.dim);
  const DenseLayer down = steps.dense(layer, TransitionLinear::down, layer.dim, layer.hidden);
  // In strips, since the hidden values are several times the size of x.
  const i64 strip = std::min(layer.pairs, (i64{1} << 28) / layer.hidden);
  const Ref gates = steps.floats(strip * layer.hidden);
  const Ref values = steps.floats(strip * layer.hidden);
  for (i64 first = 0; first < layer.pairs; first += strip) {
    const i64 rows = std::min(strip, layer.pairs - first);
    const i64 offset = first * layer.dim * kFloatBytes;
    if (layer.activation == Activation::swiglu) steps.apply(gate, gates, z + offset, rows);
    steps.apply(up, values, z + offset, rows);
    steps.activate(layer.activation, values, gates, rows * layer.hidden);
    steps.apply(down, result + offset, values, rows);
  }
  steps.finish(result, layer.pairs * layer.dim, layer.dim,
               steps.widened(kMask, layer.mask_type, layer.pairs), layer.is_residual);
  return steps.take();
}

}  // namespace hone::pair_op
