#include "templates/trimul/layer.hpp"

#include "hone/op/steps.hpp"

namespace hone::trimul_op {

Config stage_constants(const Config& config, const std::string& prefix) {
  Config constants;
  for (const auto& [parameter, value] : config) {
    if (parameter.starts_with(prefix)) constants.emplace(parameter.substr(prefix.size()), value);
  }
  return constants;
}

std::vector<Ref> operands_from(int first, int count) {
  std::vector<Ref> refs(count);
  for (Ref& ref : refs) ref.operand = first++;
  return refs;
}

Layer::Layer(const Problem& of)
    : problem(of),
      type(problem.type("dtype")),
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

const std::vector<OperandSpec>& Layer::weight_specs() {
  static const std::vector<OperandSpec> kSpecs = [] {
    const auto spec = [](const char* name, const char* type, std::vector<Expression> extents) {
      const bool is_vector = extents.size() == 1;
      return OperandSpec{.name = name,
                         .role = Role::in,
                         .type = type,
                         .extents = std::move(extents),
                         .conversion = Conversion::mixed,
                         .optional = is_vector};
    };
    const Expression gate = "gate == 'after' ? dim : hidden";
    std::vector<OperandSpec> all(kEpsilon + 1);
    all[kNormWeight] = spec("norm.weight", "norms", {"dim"});
    all[kNormBias] = spec("norm.bias", "norms", {"dim"});
    all[kLeftProj] = spec("left_proj.weight", "weights", {"hidden", "dim"});
    all[kRightProj] = spec("right_proj.weight", "weights", {"hidden", "dim"});
    all[kLeftGate] = spec("left_gate.weight", "weights", {"hidden", "dim"});
    all[kRightGate] = spec("right_gate.weight", "weights", {"hidden", "dim"});
    all[kOutGate] = spec("out_gate.weight", "weights", {gate, "dim"});
    all[kOutNormWeight] = spec("to_out_norm.weight", "norms", {"hidden"});
    all[kOutNormBias] = spec("to_out_norm.bias", "norms", {"hidden"});
    all[kToOut] = spec("to_out.weight", "weights", {"dim", "hidden"});
    all[kLeftProjBias] = spec("left_proj.bias", "weights", {"hidden"});
    all[kRightProjBias] = spec("right_proj.bias", "weights", {"hidden"});
    all[kLeftGateBias] = spec("left_gate.bias", "weights", {"hidden"});
    all[kRightGateBias] = spec("right_gate.bias", "weights", {"hidden"});
    all[kOutGateBias] = spec("out_gate.bias", "weights", {gate});
    all[kToOutBias] = spec("to_out.bias", "weights", {"dim"});
    all[kEpsilon] = {
        .name = "eps", .role = Role::scalar, .type = DType::f32, .value = kUsualEpsilon};
    return all;
  }();
  return kSpecs;
}

OperandSpec Layer::packed_spec(Role role) {
  return {.name = "packed",
          .role = role,
          .type = DType::u8,
          .fit = Fit::flat,
          .alignment = 16,
          .count = [](const Problem& problem) { return packed_bytes(Layer(problem).form); }};
}

std::vector<Operand> Layer::weights() const {
  const Config values = problem.values();
  std::vector<Operand> all;
  for (const OperandSpec& spec : weight_specs()) all.push_back(spec.for_problem(problem, values));
  return all;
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

Launch Layer::pack_launch(Ref packed, int first_weight, DType mask_type, int packings) const {
  Launch launch{.kernel = kernel("pack", {{"WEIGHT", type_constant(weight_type)},
                                          {"NORM", type_constant(norm_type)},
                                          {"MASK", type_constant(mask_type)},
                                          {"PACKINGS", packings}}),
                .grid = {pack_blocks(form, packings)},
                .block = {kPackThreads},
                .arguments = {packed}};
  StructArgument& members = launch.structs.emplace_back(StructArgument{launch.arguments.size()});
  for (const Ref weight : operands_from(first_weight, kEpsilon)) {
    members.offsets.push_back(static_cast<int>(members.offsets.size() * sizeof(void*)));
    launch.arguments.emplace_back(weight);
  }
  launch.arguments.emplace_back(ScalarOperand{first_weight + kEpsilon});
  return launch;
}

Plan Layer::pack_plan(std::optional<float> epsilon) const {
  const Ref packed{0};
  Launch launch =
      pack_launch(packed, 1, DType::f32,
                  kSmallPacking | kLargePacking | (form.streams() ? kStreamedPacking : 0));
  if (epsilon) launch.arguments.back() = Literal(*epsilon);
  // No block is there to search a mask.
  launch.arguments.insert(launch.arguments.end(), {packed, packed, 0, 0});
  Plan plan;
  plan.add("pack", std::move(launch));
  return plan;
}

}  // namespace hone::trimul_op
