#include "templates/rwkv7/model/op.hpp"

#include <cmath>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "templates/rwkv7/model/checks/checks.hpp"
#include "templates/rwkv7/model/plan/plan.hpp"

namespace hone::rwkv7_op {
namespace {

constexpr i64 kMostModelRows = 1 << 20;

std::vector<Field> model_fields() {
  const auto rank = [](const char* name, const char* description) {
    return Field{name, Field::Kind::constant, description, 1, 4096, 1, {}, 32};
  };
  return {
      {.name = "batch", .description = "sequences", .max = kMostModelRows, .default_value = 1},
      {.name = "tokens",
       .description = "in each sequence, or their mean rounded up",
       .max = kMostModelRows,
       .default_value = 1},
      {.name = "missing",
       .description = "how many fewer there are than batch x tokens; if any, lengths may differ",
       .min = 0,
       .max = kMostModelRows,
       .default_value = 0,
       .is_minor = true},
      {.name = "slots",
       .description = "in the state",
       .max = kMostModelRows,
       .default_field = "batch",
       .is_minor = true},
      {.name = "layers", .description = "of the model", .max = 1024, .is_minor = true},
      {"channels", Field::Kind::constant, "C", kHead, 8192, kHead},
      {"ffn", Field::Kind::constant, "F", 8, 1 << 17, 8, {}, {}, "channels", 4},
      {.name = "vocabulary",
       .description = "V",
       .max = 1 << 22,
       .default_value = 65536,
       .is_minor = true},
      rank("rank_w", "of the decay's branch"),
      rank("rank_a", "of a's branch"),
      rank("rank_v", "of the values' branch"),
      rank("rank_g", "of the gate's branch"),
      Sizes::density_field(),
      Field::choice("dtype", "of the weights and activations", {"f16", "bf16"}),
      Field::minor_choice("state", "its type", {"f32", "f16", "bf16"}),
      Field::minor_choice("logits", "for each sequence's last token, or for all", {"last", "all"})};
}

std::vector<Suite> model_suites() {
  Suite standard{"standard", {}};
  for (const char* model : {"layers=24,channels=2048,rank_w=96,rank_a=96,rank_v=64,rank_g=256",
                            "layers=32,channels=4096,rank_w=128,rank_a=128,rank_v=96,rank_g=480"}) {
    for (const char* rows : {"batch=1", "batch=8", "batch=32", "batch=256", "tokens=1024"})
      standard.shapes.push_back(fmt::format("{},{},state=f16", rows, model));
  }
  return {standard, {"small", {"batch=2,tokens=3,layers=3,channels=64,vocabulary=50"}}};
}

Signature signature_for(bool gives_all_logits) {
  const Expression rows = "batch * tokens - missing";
  const auto integers = [](const char* name, DType type, const Expression& count) {
    return OperandSpec{.name = name,
                       .role = Role::in,
                       .type = type,
                       .extents = {count},
                       .conversion = Conversion::any,
                       .optional = type == DType::i32};
  };
  OperandSpec tokens = integers("tokens", DType::i64, rows);
  tokens.leading = 1;
  return {
      .operands = {{.name = "logits",
                    .role = Role::out,
                    .type = DType::f32,
                    .extents = {gives_all_logits ? rows : "batch", "vocabulary"},
                    .leading = gives_all_logits ? 1 : 0,
                    .alignment = 16},
                   tokens,
                   integers("starts", DType::i32, "batch"),
                   integers("slots", DType::i32, "batch"),
                   {.name = "state",
                    .role = Role::inout,
                    .type = "state",
                    .extents = {"slots", "layers", kStateRows, "channels"},
                    .alignment = 16,
                    .stays = true},
                   {.name = "weights",
                    .role = Role::in,
                    .type = "dtype",
                    .fit = Fit::flat,
                    .alignment = 256,
                    .stays = true,
                    .count = [](const Problem& problem) { return Pass(problem).weights.size(); }}},
      .suffix = gives_all_logits ? "_all" : "",
      .fixed = {{"logits", gives_all_logits ? "all" : "last"}},
      .is_traced = false};
}

class ModelOp final : public Op {
 public:
  ModelOp()
      : Op("rwkv7.model", "A whole forward pass, from token ids to logits", model_fields(),
           model_suites()) {
    declare(signature_for(false));
    declare(signature_for(true));
  }

  void validate(const Problem& problem) const override {
    const i64 batch = problem["batch"];
    const i64 tokens = problem["tokens"];
    if (batch * tokens > kMostModelRows)
      reject("{}: {} sequences of {} tokens are over 2^20 tokens. Feed them in pieces", name(),
             batch, tokens);
    if (problem["missing"] > (tokens == 1 ? 0 : batch))
      reject("{}: missing must be at most batch, and leave each sequence a token", name());
    if (problem["slots"] < batch)
      reject("{}: {} sequences need as many slots, and there are {}", name(), batch,
             problem["slots"]);
  }

  /// Two layers, so that one overlaps the next, and a head no larger than a key.
  std::optional<Problem> stand_in(const Problem& problem) const override {
    if (problem["layers"] <= 2) return std::nullopt;
    Config values = problem.values();
    values["layers"] = 2;
    values["vocabulary"] = std::min(problem["vocabulary"], problem["channels"]);
    return Problem::parse(*this, to_string(values));
  }

  std::vector<Operand> operands(const Problem& problem) const override {
    std::vector<Operand> all = Op::operands(problem);
    all[kStarts.operand].optional = problem["missing"] == 0;
    return all;
  }

  Space space(const Problem& problem, const DeviceInfo& device) const override {
    return model_space(Pass(problem), device);
  }

  Config default_config(const Problem& problem, const DeviceInfo& device) const override {
    return default_model_config(Pass(problem), device);
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return model_plan(Pass(problem), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return model_checks(Pass(problem));
  }

  /// The weights read once, and the state read and written.
  std::vector<StageCost> cost(const Problem& problem) const override {
    const Pass pass(problem);
    const LayerLayout& layer = pass.weights.layer;
    const auto layers = static_cast<double>(pass.weights.sizes.layers);
    const auto product = [](const char* stage, double weights, i64 rows) {
      return StageCost{stage, 2 * weights, 2 * weights * static_cast<double>(rows)};
    };
    const auto in_layers = [&](const char* stage, i64 weights) {
      return product(stage, layers * static_cast<double>(weights), pass.rows);
    };
    const StageCost down = pass.down().cost();
    const i64 state_bytes = pass.sequences.batch * pass.slot_size() * size_of(pass.state_type);
    return {in_layers("inputs", layer.low_rank() - layer.inputs()),
            in_layers("low_rank", layer.output() - layer.low_rank()),
            {"heads", 2 * static_cast<double>(state_bytes)},
            in_layers("output", layer.key() - layer.output()),
            in_layers("key", layer.value() - layer.key()),
            {down.stage, layers * down.bytes, layers * down.tensor_flops},
            product("head", static_cast<double>(pass.weights.sizes.vocabulary * pass.channels()),
                    pass.logit_rows())};
  }
};

}  // namespace

void add_model_op(OpRegistry& registry) { registry.add(std::make_unique<ModelOp>()); }

}  // namespace hone::rwkv7_op
