#include "templates/rwkv7/sample/op.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/rwkv7/sample/kernels/layout.hpp"

namespace hone::rwkv7_op {
namespace {

class SampleOp final : public Op {
 public:
  SampleOp()
      : Op("rwkv7.sample", "Draws a token id from each row of logits",
           {{.name = "batch", .description = "rows", .max = 1 << 20, .default_value = 1},
            {.name = "vocabulary",
             .description = "V",
             .max = kLargestVocabulary,
             .default_value = 65536}},
           {{"standard", {"batch=1", "batch=32", "batch=256"}},
            {"small", {"batch=3,vocabulary=2500"}}}) {
    const auto scalar = [](const char* name, DType type, double value) {
      return OperandSpec{.name = name, .role = Role::scalar, .type = type, .value = value};
    };
    declare(
        {.operands = {{.name = "ids", .role = Role::out, .type = DType::i64, .extents = {"batch"}},
                      {.name = "logits",
                       .role = Role::in,
                       .type = DType::f32,
                       .extents = {"batch", "vocabulary"},
                       .conversion = Conversion::any},
                      {.name = "seeds",
                       .role = Role::in,
                       .type = DType::i64,
                       .extents = {"batch"},
                       .conversion = Conversion::any},
                      {.name = "is_stop",
                       .role = Role::in,
                       .type = DType::u8,
                       .extents = {"vocabulary"},
                       .optional = true},
                      {.name = "slots",
                       .role = Role::inout,
                       .type = DType::i32,
                       .extents = {"batch"},
                       .optional = true},
                      scalar("temperature", DType::f32, 1),
                      scalar("top_k", DType::i32, kTunedTopK),
                      scalar("top_p", DType::f32, kTunedTopP),
                      scalar("position", DType::i64, 0)},
         .is_traced = false});
  }

  Space space(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    return {{{"THREADS", "", "that share a row", {64, 256, 512, 1024}},
             {"LOADS", "", "that each thread has in flight", {4, 8, 16, 32}}}};
  }

  Config default_config(const Problem& problem, const DeviceInfo& /*device*/) const override {
    return {{"THREADS", problem["vocabulary"] > 4 * i64{kSampleColumns} ? 1024 : 64},
            {"LOADS", 16}};
  }

  Plan plan(const Problem& problem, const Config& config,
            const DeviceInfo& /*device*/) const override {
    Plan plan;
    plan.add("all", launch(problem, config,
                           {kIds, kRows, kSeeds, kIsStop, kOwnSlots, ScalarOperand{5},
                            ScalarOperand{6}, ScalarOperand{7}, ScalarOperand{8}}));
    return plan;
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return {check("typical logits", problem, {.scale = 3}),
            check("nearly flat", problem, {.scale = 1e-4F, .offset = -20}),
            check("many ties", problem, {Distribution::bernoulli, 2, -2, 0.01F}),
            check("a few that dwarf the rest", problem, {Distribution::cauchy})};
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    return {{"all", 4 * static_cast<double>(problem["batch"] * problem["vocabulary"])}};
  }

 private:
  static constexpr Ref kIds{0}, kRows{1}, kSeeds{2}, kIsStop{3}, kOwnSlots{4};
  static constexpr Ref kDrawn{9}, kWorst{10};

  static Launch launch(const Problem& problem, const Config& config,
                       std::vector<KernelArgument> arguments) {
    arguments.emplace_back(static_cast<int>(problem["vocabulary"]));
    return {.kernel = {template_sources(), "rwkv7/sample/kernels/sample.cuh",
                       "hone::rwkv7_op::rwkv7_sample", config},
            .grid = {problem["batch"]},
            .block = {integer(config, "THREADS")},
            .arguments = std::move(arguments)};
  }

  Check check(const char* name, const Problem& problem, const RandomValues& logits) const {
    const i64 batch = problem["batch"];
    const i64 vocabulary = problem["vocabulary"];
    const Ref allowed = kDrawn + 8 * batch;
    const auto over_rows = [&](const std::string& entry, std::vector<KernelArgument> arguments) {
      return launch_over(batch, "rwkv7/sample/checks/reference.cuh",
                         "hone::rwkv7_reference::" + entry, {}, std::move(arguments));
    };
    Check made{.name = name, .expected_bytes = batch * (8 + 4 * kTunedTopK)};
    made.fill.add("fill", fill_step(kRows, DType::f32, batch * vocabulary, logits, 1));
    made.fill.add("fill", fill_integers_step(kSeeds, DType::i64, batch, 0, i64{1} << 62, 2));
    made.fill.add("fill", fill_integers_step(kIsStop, DType::u8, vocabulary, 0, 1, 3));
    made.fill.add("fill", clear_step(kOwnSlots, batch));
    // The reference may not change the slots, so it gets its own.
    const Ref spare_slots = made.reference.reserve("slots", 4 * batch);
    made.reference.add("reference", launch(problem, default_config(problem, {}),
                                           {kDrawn, kRows, kSeeds, kIsStop, spare_slots, 1.0F,
                                            kTunedTopK, kTunedTopP, i64{0}}));
    made.reference.add("reference", over_rows("allowed_ids", {allowed, kRows, batch,
                                                              static_cast<int>(vocabulary)}));
    made.measure.add("measure", over_rows("score_ids", {kWorst, kIds, kIsStop, kOwnSlots, kDrawn,
                                                        allowed, batch}));
    return made;
  }
};

}  // namespace

void add_sample_op(OpRegistry& registry) { registry.add(std::make_unique<SampleOp>()); }

}  // namespace hone::rwkv7_op
