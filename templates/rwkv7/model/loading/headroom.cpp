#include "templates/rwkv7/model/loading/headroom.hpp"

#include <cmath>

#include "hone/op/steps.hpp"

namespace hone::rwkv7_op {
namespace {

const Literal kNoArray(i64{0});

Launch headroom_step(const std::string& name, DType type, i64 threads,
                     std::vector<KernelArgument> arguments) {
  return launch_over(threads, "rwkv7/model/loading/headroom.cuh", "hone::rwkv7_op::rwkv7_" + name,
                     {{"TYPE", type_constant(type)}}, std::move(arguments));
}

}  // namespace

Plan headroom_plan(const WeightLayout& layout, DType type, Ref weights, float limit) {
  const LayerLayout& layer = layout.layer;
  const i64 layers = layout.sizes.layers;
  const i64 channels = layer.channels;
  const i64 layer_size = layer.size();
  const auto at = [&](i64 offset) {
    return weights + (layout.start_of(0) + offset) * size_of(type);
  };
  const auto exponent = [&](Exponent which) {
    return at(layer.exponents()) + static_cast<int>(which) * i64{sizeof(int)};
  };
  const auto norm = [&](Exponent which) {
    return at(
        layer.vector(which == Exponent::ffn ? LayerVector::ln2_weight : LayerVector::ln1_weight));
  };
  const auto mix = [&](Exponent which) {
    return at(which == Exponent::ffn
                  ? layer.vector(LayerVector::ffn_x_k)
                  : layer.vector(LayerVector::x_r) + layer.row(static_cast<int>(which)));
  };
  Plan plan;
  const auto add = [&](const char* name, i64 threads, std::vector<KernelArgument> arguments) {
    arguments.insert(arguments.end(), {layers, layer_size, limit});
    plan.add("fill", headroom_step(name, type, layers * threads, std::move(arguments)));
  };
  const auto add_product = [&](Exponent which, const Segment& of) {
    const KernelArgument k_a =
        which == Exponent::k ? KernelArgument(at(layer.vector(LayerVector::k_a))) : kNoArray;
    add("room_for_product", of.n,
        {exponent(which), norm(which), mix(which), at(of.weights), k_a, i64{of.n}, channels});
  };

  for (int index = 0; index <= static_cast<int>(Exponent::ffn); ++index) {
    const auto which = static_cast<Exponent>(index);
    add("room_for_mix", channels, {exponent(which), norm(which), mix(which), channels});
  }
  // What goes straight into a tanh or a sigmoid may be infinite: that only saturates them.
  for (int index = 0; index < LayerLayout::segments(Product::inputs); ++index) {
    const Segment of = layer.segment(Product::inputs, index, 0);
    if (of.function == Function::identity)
      add_product(static_cast<Exponent>(of.in_column / channels), of);
  }
  add_product(Exponent::ffn, layer.segment(Product::key, 0, 0));
  plan.add("fill",
           headroom_step("room_for_product", type, layers * layer.ffn,
                         {exponent(Exponent::r) + kKeySize * i64{sizeof(int)}, norm(Exponent::ffn),
                          mix(Exponent::ffn), at(layer.key()), kNoArray, i64{layer.ffn}, channels,
                          layers, layer_size, std::ldexp(1.0F, kLeastKeyExponent)}));
  const Segment gate = layer.segment(Product::low_rank, kOfG, 0);
  add("room_for_gate", channels,
      {exponent(Exponent::gate), at(gate.weights), channels, i64{gate.k}});
  // Every layer mixes in the first one's values.
  plan.add("fill",
           headroom_step("share_exponent", type, 1, {exponent(Exponent::v), layers, layer_size}));
  return plan;
}

Launch last_norm_excess_step(const WeightLayout& layout, DType type, Ref weights, Ref excess,
                             float limit) {
  const i64 channels = layout.sizes.channels;
  return headroom_step("room_for_mix", type, channels,
                       {excess, weights + layout.last_norm() * size_of(type), kNoArray, channels,
                        i64{1}, i64{0}, limit});
}

}  // namespace hone::rwkv7_op
