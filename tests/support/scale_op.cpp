#include "tests/support/scale_op.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class ScaleOp final : public Op {
 public:
  ScaleOp(std::string name, std::vector<Parameter> parameters)
      : Op(std::move(name), "y = a x; state += x",
           {{.name = "n", .max = 1 << 30},
            {.name = "m", .max = 1 << 30, .default_field = "n"},
            {.name = "density", .kind = Field::Kind::fraction, .default_value = 0.12},
            {.name = "layout", .kind = Field::Kind::choice, .choices = {"rows", "columns"}}},
           {{"standard", {"n=1000"}}}),
        parameters_(std::move(parameters)) {
    declare_proven();
  }

  std::vector<Operand> operands(const Problem& problem) const override {
    const std::vector<i64> n = {problem["n"]};
    return {
        {"y", Role::out, DType::f32, n},
        {"state", Role::inout, DType::f32, n},
        {"x", Role::in, DType::f32, n, 8},
        {.name = "a", .role = Role::scalar, .type = DType::f32, .sample = Argument::scalar(2.0F)}};
  }

  std::optional<Problem> stand_in(const Problem& problem) const override {
    if (name() != "repetitive" || problem["n"] <= 100) return std::nullopt;
    return Problem::parse(*this, "n=100");
  }

  Space space(const Problem& problem, const DeviceInfo& /*device*/) const override {
    const auto divides = [n = problem["n"]](const Config& config) {
      return !config.contains("ITEMS") || n % integer(config, "ITEMS") == 0;
    };
    Space space{parameters_, {{"ITEMS divides n", divides}}};
    if (name() == "uneven")
      space.parameters.front().matters = [n = problem["n"]](const Config&) { return n < 160; };
    return space;
  }

  Config default_config(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    Config config;
    for (const Parameter& parameter : parameters_)
      config[parameter.name] = parameter.values.front();
    return config;
  }

  Plan plan(const Problem& problem, const Config& config,
            const DeviceInfo& /*device*/) const override {
    const Value variant = config.contains("VARIANT") ? config.at("VARIANT") : "fast";
    Launch launch = launch_scale("scale", variant, problem, {kY, kState, kX, ScalarOperand{3}});
    if (variant == Value("huge_block")) launch.block = {2048};
    Plan plan;
    plan.add("scale", launch);
    return plan;
  }

  std::vector<Check> checks(const Problem& problem) const override {
    const i64 n = problem["n"];
    const Ref expected{4};
    const Ref score{5};
    std::vector<Check> checks;
    for (const float scale : {1.0F, 1e6F}) {
      Check& check = checks.emplace_back();
      check.name = scale == 1 ? "typical" : "large values";
      check.fill.add("", fill_step(kX, DType::f32, n, {.scale = scale}, 1));
      check.fill.add("", fill_step(kState, DType::f32, n, {}, 2));
      check.expected_bytes = 8 * n;
      check.reference.add(
          "", launch_scale("reference", "fast", problem, {expected, kState, kX, ScalarOperand{3}}));
      check.measure.add("", compare_step(kY, DType::f32, expected, n, {1e-6F, 1e-6F}, score));
      check.measure.add(
          "", compare_step(kState, DType::f32, expected + 4 * n, n, {1e-6F, 1e-6F}, score));
    }
    return checks;
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    return {{"scale", 16.0 * static_cast<double>(problem["n"])}};
  }

 private:
  static constexpr Ref kY{0}, kState{1}, kX{2};

  static Launch launch_scale(const char* entry, const Value& variant, const Problem& problem,
                             std::vector<KernelArgument> arguments) {
    static const auto kSources = test_sources();
    arguments.emplace_back(static_cast<int>(problem["n"]));
    return {.kernel = {kSources, "scale.cu", entry, {{"VARIANT", variant}}},
            .grid = {ceil_div(problem["n"], 64)},
            .block = {64},
            .arguments = std::move(arguments)};
  }

  std::vector<Parameter> parameters_;
};

}  // namespace

std::unique_ptr<Op> make_scale_op() {
  return std::make_unique<ScaleOp>(
      "scale", std::vector<Parameter>{{"ITEMS", "scale", "", {1, 2, 4}},
                                      {"PRECISION", "", "", {"high", "low"}, true}});
}

const OpRegistry& test_ops() {
  static const OpRegistry kOps = [] {
    OpRegistry ops;
    const auto add = [&](const char* name, std::vector<Parameter> parameters) {
      ops.add(std::make_unique<ScaleOp>(name, std::move(parameters)));
    };
    ops.add(make_scale_op());
    add("faulty", {{"VARIANT",
                    "scale",
                    "",
                    {"slow", "half_writer", "nan_writer", "wrong_when_large", "writes_past_end",
                     "writes_input", "traps", "hangs", "unknown_name", "huge_block", "fast"}}});
    add("repetitive", {{"VARIANT", "scale", "", {"slow", "fast"}}});
    add("uneven", {{"VARIANT", "scale", "", {"slow", "fast"}}});
    add("broken", {{"VARIANT", "scale", "", {"nan_writer", "half_writer"}}});
    return ops;
  }();
  return kOps;
}

}  // namespace hone::test
