#include "templates/rwkv7/op.hpp"

#include "templates/rwkv7/ffn/op.hpp"
#include "templates/rwkv7/model/op.hpp"
#include "templates/rwkv7/pointwise/op.hpp"
#include "templates/rwkv7/sample/op.hpp"
#include "templates/rwkv7/wkv/chunked.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr Slot kOutSlot{"out", Kind::output};
constexpr Slot kXSlot{"x", Kind::varied_rows};
constexpr Slot kShiftSlot{"shift_state", Kind::shift_state};

void add_pointwise(OpRegistry& registry, const Declaration& declaration, PointwiseKernel kernel) {
  registry.add(std::make_unique<PointwiseOp>(declaration, std::move(kernel)));
}

void add_time_mix(OpRegistry& registry) {
  using enum Kind;
  add_pointwise(
      registry,
      {"tmix_mix6",
       "Mixes each token with the one before, six ways",
       {{"r", output},
        {"w", output},
        {"k", output},
        {"v", output},
        {"a", output},
        {"g", output},
        kXSlot,
        kShiftSlot,
        {"x_r", mix_weights},
        {"x_w", mix_weights},
        {"x_k", mix_weights},
        {"x_v", mix_weights},
        {"x_a", mix_weights},
        {"x_g", mix_weights}}},
      {.file = "token_shift.cuh", .name = "tmix_mix6", .items = 2, .has_many_outputs = true});
  add_pointwise(registry,
                {"tmix_kk_a_gate",
                 "The keys that wkv adds and removes",
                 {{"new_k", output},
                  {"neg_u", output},
                  {"u_a", output},
                  {"k", varied_rows},
                  {"k_k", vector},
                  {"a0", vector},
                  {"a12", varied_rows},
                  {"k_a", vector},
                  {"x", rows, true},
                  {"shift_state", shift_state, true}}},
                {.file = "gates.cuh",
                 .name = "tmix_kk_a_gate",
                 .is_by_head = true,
                 .has_sigmoid = true,
                 .vector = 4});
  add_pointwise(
      registry,
      {"tmix_vres_gate",
       "Mixes in the first layer's values",
       {kOutSlot, {"v", varied_rows}, {"v_first", rows}, {"v0", vector}, {"v12", varied_rows}}},
      {.file = "gates.cuh", .name = "tmix_vres_gate", .has_sigmoid = true, .vector = 4});
  registry.add(std::make_unique<WkvOp>());
  registry.add(std::make_unique<ChunkedWkvOp>());
  add_pointwise(
      registry,
      {"tmix_lnx_rkvres_xg",
       "The norm of each head, its bonus and its gate",
       {kOutSlot,
        kXSlot,
        {"r", rows},
        {"k", rows},
        {"v", rows},
        {"r_k", vector},
        {"weight", vector},
        {"bias", vector},
        {"g", rows}}},
      {.file = "gates.cuh", .name = "tmix_lnx_rkvres_xg", .is_by_head = true, .vector = 4});
}

void add_channel_mix(OpRegistry& registry) {
  using enum Kind;
  const Slot x_k{"x_k", mix_weights};
  const Slot values{"value", value};
  add_pointwise(
      registry,
      {"cmix_mix", "Mixes each token with the one before", {kOutSlot, kXSlot, kShiftSlot, x_k}},
      cmix_mix_kernel());
  for (const Declaration& declaration :
       {Declaration{
            "cmix_down", "act @ value, for a sparse act", {kOutSlot, {"act", activations}, values}},
        Declaration{
            "cmix_down_relu", "relu(pre)^2 @ value", {kOutSlot, {"pre", preactivations}, values}},
        Declaration{"cmix",
                    "The whole channel mix",
                    {kOutSlot, kXSlot, kShiftSlot, x_k, {"key", key}, values},
                    4}}) {
    registry.add(std::make_unique<ProductOp>(declaration));
  }
}

void add_elementwise(OpRegistry& registry) {
  const auto add = [&](const char* name, const char* summary, const std::string& function) {
    add_pointwise(registry, {name, summary, {kOutSlot, kXSlot}},
                  {.file = "elementwise.cuh",
                   .name = "activation",
                   .has_sigmoid = function != "relu_square",
                   .function = function});
  };
  add("relu_square", "relu(x)^2", "relu_square");
  add("act_tanh", "tanh(x)", "tanh");
  add("act_sigmoid", "The sigmoid of x", "sigmoid");
  add_pointwise(registry,
                {"add_vec", "Adds a vector to each row", {kOutSlot, kXSlot, {"vec", Kind::vector}}},
                {"elementwise.cuh", "add_vec"});
}

}  // namespace

void add_ops(OpRegistry& registry) {
  add_time_mix(registry);
  add_channel_mix(registry);
  add_elementwise(registry);
  add_model_op(registry);
  add_sample_op(registry);
}

}  // namespace hone::rwkv7_op
