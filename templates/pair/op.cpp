#include "templates/pair/op.hpp"

#include "core/fail.hpp"
#include "templates/pair/checks/checks.hpp"
#include "templates/pair/plan/attention.hpp"
#include "templates/pair/plan/plans.hpp"
#include "templates/pair/plan/projections.hpp"

namespace hone::pair_op {
namespace {

// These keep the counts of pairs, tiles and planes, and offsets within a plane, in 32 bits.
constexpr i64 kMaxSide = 1 << 15;
constexpr i64 kMaxPairs = 1 << 30;
constexpr i64 kMaxTiles = 1 << 29;
constexpr i64 kMaxBatch = 1 << 22;
/// A thread's share of a wider row would not fit in its registers.
constexpr i64 kMaxDim = 384;

std::vector<std::string> float_types() { return {"f32", "bf16", "f16"}; }

Field flag(const char* name, const char* description) {
  return Field::choice(name, description, {"no", "yes"});
}

Field minor_flag(const char* name, const char* description) {
  return Field::minor_choice(name, description, {"no", "yes"});
}

Field following(const char* other, Field field, int factor = 1) {
  field.default_field = other;
  field.default_factor = factor;
  return field;
}

Field with_default(double value, Field field) {
  field.default_value = value;
  return field;
}

Field batch_field() {
  return with_default(1, {"batch", Field::Kind::size, "samples", 1, kMaxBatch});
}

Field dim_field() {
  return {"dim", Field::Kind::constant, "the channels of x and y", 8, kMaxDim, kLaneChannels};
}

std::vector<Field> with_types(std::vector<Field> fields) {
  fields.insert(
      fields.end(),
      {Field::choice("dtype", "of the input and the result", float_types()),
       Field::choice("precision",
                     "of the products' operands; auto is dtype, or for f32 two bf16 parts",
                     {"auto", "bf16", "f16"}),
       Field::minor_choice(
           "mask", "its type; u8 serves for bool",
           {"f32", "bf16", "f16", "f64", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"})});
  return fields;
}

std::vector<Field> layer_fields(std::vector<Field> own) {
  std::vector<Field> fields = with_types(std::move(own));
  fields.insert(fields.end(),
                {Field::minor_choice("weights", "the type of the linear layers", float_types()),
                 following("weights", Field::minor_choice("norms", "the type of the norm's weights",
                                                          float_types())),
                 minor_flag("biased", "whether the linear layers' biases are read"),
                 minor_flag("residual", "whether x is added to the result")});
  return fields;
}

/// An optional array whose presence a field records.
OperandSpec sets_flag(const char* field, OperandSpec spec) {
  spec.infer = [field](const ArrayView& array, Config& fields) {
    fields[field] = "yes";
    return array.is_contiguous();
  };
  return spec;
}

OperandSpec activations(const char* name, Role role, std::vector<Expression> extents) {
  return {name, role, "dtype", std::move(extents), 1, Fit::exact, Conversion::none, 16};
}

OperandSpec mask_spec(std::vector<Expression> extents) {
  return {.name = "mask",
          .role = Role::in,
          .type = "mask",
          .extents = std::move(extents),
          .leading = 1,
          .conversion = Conversion::any,
          .optional = true};
}

OperandSpec weight_spec(std::string name, const char* type, std::vector<Expression> extents) {
  const bool is_vector = extents.size() == 1;
  return {.name = std::move(name),
          .role = Role::in,
          .type = type,
          .extents = std::move(extents),
          .conversion = Conversion::mixed,
          .optional = is_vector};
}

struct LinearSpec {
  std::string name;
  Expression outputs;
  Expression inputs;
};

/// In the order of problem.hpp.
std::vector<OperandSpec> layer_specs(const std::vector<Expression>& extents, OperandSpec mask,
                                     const std::vector<LinearSpec>& linears) {
  std::vector<OperandSpec> specs = {
      activations("y", Role::out, extents), activations("x", Role::in, extents), std::move(mask),
      weight_spec("norm.weight", "norms", {"dim"}), weight_spec("norm.bias", "norms", {"dim"})};
  for (const auto& [name, outputs, inputs] : linears) {
    specs.push_back(weight_spec(name + ".weight", "weights", {outputs, inputs}));
    specs.push_back(sets_flag("biased", weight_spec(name + ".bias", "weights", {outputs})));
  }
  specs.push_back(
      {.name = "eps", .role = Role::scalar, .type = DType::f32, .value = kUsualEpsilon});
  return specs;
}

Suite standard_suite(const std::function<std::string(int n)>& shape) {
  return {"standard", {shape(384), shape(768), shape(1024)}};
}

void validate_tiles(const Problem& problem, const Attention& attention) {
  const double query_tiles = pieces(attention.queries, kSide);
  const double key_tiles = pieces(attention.keys, kSide);
  if (static_cast<double>(attention.batch * attention.heads) *
          std::max<double>(attention.n, query_tiles) * std::max(query_tiles, key_tiles) >
      kMaxTiles) {
    reject("{}: batch={}, n={} and heads={} make over 2^29 tiles. Split the batch",
           problem.op().name(), attention.batch, attention.n, attention.heads);
  }
}

/// The products that stand for one, as in kernels/parts.cuh.
int terms(int parts) { return 2 * parts - 1; }

StageCost attention_cost(const Attention& attention) {
  const i64 elements = attention.elements(attention.queries) + attention.elements(attention.keys);
  return {"attention", static_cast<double>(elements * 2 * size_of(attention.out_type)),
          attention.logits() * 4 * attention.width * terms(attention.parts)};
}

/// An op whose space is that of its stages.
class Staged : public Op {
 public:
  using Op::Op;

  Space space(const Problem& problem, const DeviceInfo& device) const final {
    return space_of(stages(problem, device));
  }

  Config default_config(const Problem& problem, const DeviceInfo& device) const final {
    return preferred_config(stages(problem, device));
  }

 private:
  virtual std::vector<StageSpace> stages(const Problem& problem,
                                         const DeviceInfo& device) const = 0;
};

class TriangleAttention final : public Staged {
 public:
  TriangleAttention()
      : Staged("triangle_attention", "Attention along each row, with a bias that the rows share",
               own_fields(),
               {standard_suite([](int n) { return fmt::format("n={},dtype=bf16", n); }),
                {"small", {"n=3,heads=1,queries=20,keys=70,dtype=bf16,masked=yes"}}}) {
    const auto heads = [](const char* name, Role role, const char* length) {
      return activations(name, role, {"batch", "n", "heads", length, "width"});
    };
    declare({.operands = {heads("o", Role::out, "queries"),
                          heads("q", Role::in, "queries"),
                          heads("k", Role::in, "keys"),
                          heads("v", Role::in, "keys"),
                          {"bias", Role::in, "bias", {"batch", 1, "heads", "queries", "keys"}, 1},
                          sets_flag("masked", mask_spec({"batch", "n", 1, 1, "keys"})),
                          {.name = "scale", .role = Role::scalar, .type = DType::f32}},
             .options = {"precision"},
             .samples = "batch"});
  }

  void validate(const Problem& problem) const override {
    const Attention attention = Attention::of(problem);
    if (attention.width != padded_width(attention.width))
      reject("triangle_attention: width must be 16, 32 or 64, but is {}", attention.width);
    validate_tiles(problem, attention);
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return attention_plan(Attention::of(problem), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return attention_checks(problem);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    return {attention_cost(Attention::of(problem))};
  }

 private:
  static std::vector<Field> own_fields() {
    const auto size = Field::Kind::size;
    std::vector<Field> fields = with_types(
        {batch_field(),
         {"n", size, "rows", 1, kMaxSide},
         with_default(4, {"heads", size, "in each row", 1, 1024}),
         following("n", {"queries", size, "in each row and head", 1, kMaxSide}),
         following("n", {"keys", size, "in each row and head", 1, kMaxSide}),
         with_default(32, {"width", Field::Kind::constant, "of a head: 16, 32 or 64", 1, 1024})});
    fields.push_back(following("dtype", Field::choice("bias", "its type", float_types())));
    fields.push_back(flag("masked", "whether the mask is read"));
    return fields;
  }

  std::vector<StageSpace> stages(const Problem& problem, const DeviceInfo& device) const override {
    return {attention_space(Attention::of(problem), device)};
  }
};

class TriangleAttentionUpdate final : public Staged {
 public:
  TriangleAttentionUpdate()
      : Staged("triangle_attention_update", "AlphaFold's triangle attention layer", own_fields(),
               {standard_suite([](int n) {
                  return fmt::format("n={},dim=128,dtype=bf16,weights=bf16,masked=yes,mask=u8", n);
                }),
                {"small", {"n=9,dim=32,heads=2,width=16,dtype=bf16,masked=yes"}}}) {
    const Expression hidden = "heads * width";
    std::vector<OperandSpec> specs =
        layer_specs({"batch", "n", "n", "dim"}, sets_flag("masked", mask_spec({"batch", "n", "n"})),
                    {{"pair_bias", "heads", "dim"},
                     {"query", hidden, "dim"},
                     {"key", hidden, "dim"},
                     {"value", hidden, "dim"},
                     {"gate", hidden, "dim"},
                     {"to_out", "dim", hidden}});
    specs[weight_of(AttentionLinear::query).operand].infer = infer_width;
    declare({.operands = specs,
             .options = {"node", "transpose_bias", "precision", "residual", "workspace"},
             .samples = "batch"});
  }

  void validate(const Problem& problem) const override {
    const Update update = Update::of(problem);
    const Attention& attention = update.attention;
    if (update.layer.pairs > kMaxPairs) {
      reject("{}: batch={} and n={} make over 2^30 pairs. Split the batch", name(), attention.batch,
             attention.n);
    }
    validate_tiles(problem, attention);
    if (update.workspace_limit != 0 && update.workspace_limit < least_workspace(update)) {
      reject("{}: the workspace limit is {} bytes, and batch={} with n={} needs at least {}",
             name(), update.workspace_limit, attention.batch, attention.n, least_workspace(update));
    }
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return update_plan(Update::of(problem), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return update_checks(problem);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const Update update = Update::of(problem);
    const Layer& layer = update.layer;
    const auto pairs = static_cast<double>(layer.pairs);
    const double row = layer.dim * size_of(layer.type);
    const double product = 2 * pairs * layer.dim * layer.hidden * terms(layer.parts);
    const int heads = 2 * layer.parts * layer.hidden;
    return {{"front", pairs * (row + 3 * heads), 3 * product},
            attention_cost(update.attention),
            {"mlp", pairs * (2 * row + heads), 2 * product}};
  }

 private:
  static std::vector<Field> own_fields() {
    const auto constant = Field::Kind::constant;
    std::vector<Field> fields =
        layer_fields({batch_field(),
                      {"n", Field::Kind::size, "the sequence length", 1, kMaxSide},
                      dim_field(),
                      with_default(4, {"heads", constant, "of the attention", 1, 16}),
                      with_default(32, {"width", constant, "of a head", 1, 64})});
    fields.insert(fields.end(),
                  {Field::minor_choice("node", "attend along the rows of x, or along its columns",
                                       {"starting", "ending"}),
                   minor_flag("transpose_bias", "whether query j and key k get the bias of [k,j]"),
                   flag("masked", "whether the mask is read"),
                   {.name = "workspace",
                    .description = "the most bytes that it may use, or 0 for no limit",
                    .min = 0,
                    .max = i64{1} << 50,
                    .default_value = 0,
                    .is_minor = true}});
    return fields;
  }

  static bool infer_width(const ArrayView& query, Config& fields) {
    const i64 heads = std::max<i64>(std::get<i64>(fields.at("heads")), 1);
    fields["width"] = std::max<i64>(query.extents.front() / heads, 1);
    return query.is_contiguous();
  }

  std::vector<StageSpace> stages(const Problem& problem, const DeviceInfo& device) const override {
    const Update update = Update::of(problem);
    return {front_space(update.layer, device), attention_space(update.attention, device),
            mlp_space(update.layer, device)};
  }
};

class Transition final : public Staged {
 public:
  Transition()
      : Staged("transition", "A layer norm and a two-layer MLP, with SwiGLU or ReLU",
               layer_fields({{"rows", Field::Kind::size, "of x, such as its pairs", 1, kMaxPairs},
                             dim_field(),
                             following("dim",
                                       {"hidden", Field::Kind::constant, "the hidden channels", 8,
                                        8192, kLaneChannels},
                                       4),
                             Field::choice("activation", "relu has no gate", {"swiglu", "relu"})}),
               {standard_suite([](int n) {
                  return fmt::format("rows={},dim=128,dtype=bf16,weights=bf16", n * n);
                }),
                {"small", {"rows=70,dim=32,hidden=64,dtype=bf16"}}}) {
    std::vector<OperandSpec> specs = layer_specs(
        {"rows", "dim"}, mask_spec({"rows"}),
        {{"gate", "hidden", "dim"}, {"up", "hidden", "dim"}, {"down", "dim", "hidden"}});
    specs[weight_of(TransitionLinear::gate).operand].optional = true;
    declare(
        {.operands = specs, .options = {"activation", "precision", "residual"}, .samples = "rows"});
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return transition_plan(Layer::of_transition(problem), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return transition_checks(problem);
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const Layer layer = Layer::of_transition(problem);
    const auto elements = static_cast<double>(layer.pairs * layer.dim);
    const int products = (layer.activation == Activation::swiglu ? 3 : 2) * terms(layer.parts);
    return {{"mlp", 2 * elements * size_of(layer.type), 2 * elements * layer.hidden * products}};
  }

 private:
  std::vector<StageSpace> stages(const Problem& problem, const DeviceInfo& device) const override {
    return {mlp_space(Layer::of_transition(problem), device)};
  }
};

}  // namespace

void add_ops(OpRegistry& registry) {
  registry.add(std::make_unique<TriangleAttention>());
  registry.add(std::make_unique<TriangleAttentionUpdate>());
  registry.add(std::make_unique<Transition>());
}

}  // namespace hone::pair_op
