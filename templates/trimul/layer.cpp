#include "templates/trimul/layer.hpp"

#include "hone/op/steps.hpp"

namespace hone::trimul_op {

std::vector<Ref> operands_from(int first, int count) {
  std::vector<Ref> refs(count);
  for (Ref& ref : refs) ref.operand = first++;
  return refs;
}

Layer::Layer(const Problem& problem)
    : type(problem.type("dtype")),
      weight_type(problem.type("weights")),
      norm_type(problem.type("norms")),
      form{static_cast<int>(problem["dim"]), static_cast<int>(problem["hidden"]),
           problem.choice("gate") == "after", 16 / size_of(type),
           problem.choice("accuracy") == "full" ? 2 : 1} {}

std::vector<Field> Layer::fields() {
  const std::vector<std::string> types = {"f32", "bf16", "f16"};
  Field norms = Field::minor_choice("norms", "the type of the layer norms' weights", types);
  norms.default_field = "weights";
  return {{"dim", Field::Kind::constant, "the channels of x and y", 8, kMaxDim, 8},
          {"hidden", Field::Kind::constant, "the hidden channels", 8, kMaxHidden, 8},
          Field::choice("dtype", "of x and y", types),
          Field::choice("accuracy", "fast is within 2e-2 + 2e-2 |exact|, and full within 1e-4",
                        {"fast", "full"}),
          Field::choice("gate", "before or after the output projection", {"before", "after"}),
          Field::minor_choice("weights", "the type of the linear layers", types),
          norms};
}

std::vector<Operand> Layer::weights() const {
  const i64 d = form.dim;
  const i64 h = form.hidden;
  const i64 gate = form.gates_after ? d : h;
  const auto norm = [&](const char* name, i64 length) {
    return Operand{name, Role::in, norm_type, {length}, 1, true};
  };
  const auto linear = [&](const char* name, std::vector<i64> extents) {
    const bool is_bias = extents.size() == 1;
    return Operand{name, Role::in, weight_type, std::move(extents), 1, is_bias};
  };
  return {norm("norm.weight", d),
          norm("norm.bias", d),
          linear("left_proj.weight", {h, d}),
          linear("right_proj.weight", {h, d}),
          linear("left_gate.weight", {h, d}),
          linear("right_gate.weight", {h, d}),
          linear("out_gate.weight", {gate, d}),
          norm("to_out_norm.weight", h),
          norm("to_out_norm.bias", h),
          linear("to_out.weight", {d, h}),
          linear("left_proj.bias", {h}),
          linear("right_proj.bias", {h}),
          linear("left_gate.bias", {h}),
          linear("right_gate.bias", {h}),
          linear("out_gate.bias", {gate}),
          linear("to_out.bias", {d}),
          {.name = "eps",
           .role = Role::scalar,
           .type = DType::f32,
           .sample = Argument::scalar(kUsualEpsilon)}};
}

Operand Layer::packed(Role role) const {
  return {"packed", role, DType::u8, {packed_bytes(form)}, 16};
}

Kernel Layer::kernel(const std::string& name, Config constants) const {
  constants.insert({{"DIM", form.dim},
                    {"HIDDEN", form.hidden},
                    {"TYPE", type_constant(type)},
                    {"GATES_AFTER", form.gates_after ? 1 : 0},
                    {"PARTS", form.parts}});
  return {template_sources(), "trimul/kernels/" + name + ".cuh", "hone::trimul_op::trimul_" + name,
          std::move(constants)};
}

Plan Layer::pack_plan() const {
  const int rows = Packing{form, kSmallChunk}.rows() + Packing{form, kLargeChunk}.rows();
  const std::vector<Ref> arrays = operands_from(0, 1 + kEpsilon);
  Launch launch{.kernel = kernel("pack", {{"WEIGHT", type_constant(weight_type)},
                                          {"NORM", type_constant(norm_type)}}),
                .grid = {rows / (kPackThreads / 32) + 1},
                .block = {kPackThreads},
                .arguments = {arrays.begin(), arrays.end()}};
  launch.arguments.emplace_back(ScalarOperand{1 + kEpsilon});
  Plan plan;
  plan.add("pack", std::move(launch));
  return plan;
}

}  // namespace hone::trimul_op
