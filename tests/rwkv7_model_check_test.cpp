// The model's check must pass sound plans however their rounding errors grow, and fail faulty ones.

#include <fmt/format.h>

#include <cmath>

#include "templates/rwkv7/model/checks/reference.hpp"
#include "tests/support/planted_bug.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

struct ModelBug {
  const char* name;
  const char* heads;
  const char* check;  ///< The one that must find it.
  PlantedBug edit;
};

const ModelBug kModelBugs[] = {
    {"DecayATenthTooQuick",
     "fused",
     "typical weights",
     {"rwkv7/model/kernels/head_gates.cuh", "loss_of(in.d[i])", "1.1F * loss_of(in.d[i])"}},
    {"BonusLostInFourChannels",
     "operators",
     "random vectors",
     {"rwkv7/model/kernels/unfused.cuh", "bonuses[own.at / kHead],",
      "own.channel == 0 ? 0 : bonuses[own.at / kHead],"}},
    {"StateLeftDivided",
     "operators",
     "random vectors",
     {"rwkv7/wkv/kernels/wkv.cuh", "rows.scale(power_of_two(exponent()))", "rows.scale(1)"}},
    {"ChannelMixRoundedToHalf",
     "fused",
     "activations beyond fp16",
     {"rwkv7/model/kernels/norm.cuh", "fmaf(added[i / 8](i % 8), power_of_two(2 * exponent_),",
      "fmaf(to_float(from_float<f16>(added[i / 8](i % 8) * power_of_two(2 * exponent_))), 1,"}},
    {"OverflowedHeadsSaturated",
     "fused",
     "activations beyond fp16",
     {"rwkv7/model/kernels/norm.cuh", "unrounded[at + i]", "copysignf(65504, inputs(i))"}},
};

/// cuBLAS's twin is much quicker on the host than the kernels are.
Plan plan_by_library(const Problem& problem, const DeviceInfo& device, const char* heads) {
  Config config = {{"HEADS", heads}, {"ALGORITHM", "dense"}};
  for (const char* product : {"INPUTS", "LOW_RANK", "OUTPUT", "KEY"})
    config[fmt::format("{}_METHOD", product)] = "cublas";
  const Op& op = problem.op();
  return op.plan(problem,
                 op.space(problem, device).complete(config, op.default_config(problem, device)),
                 device);
}

using Rwkv7ModelCheck = testing::TestWithParam<ModelBug>;
INSTANTIATE_TEST_SUITE_P(, Rwkv7ModelCheck, testing::ValuesIn(kModelBugs),
                         [](const auto& test) { return test.param.name; });

TEST_P(Rwkv7ModelCheck, Catches) {
  Runtime& runtime = runtime_for(DeviceId::host());
  const Problem problem = Problem::parse(find_op("rwkv7.model"),
                                         "batch=2,tokens=4,layers=3,channels=128,vocabulary=50");
  const std::vector<Check> checks = problem.op().checks(problem);
  int check = 0;
  while (checks.at(check).name != GetParam().check) ++check;
  Workbench workbench(runtime, problem);
  const Plan sound = plan_by_library(problem, runtime.device().info(), GetParam().heads);
  ASSERT_EQ(workbench.verify(workbench.bind(sound), check).problem, "");
  EXPECT_GT(workbench.verify(workbench.bind(with_bug(sound, GetParam().edit)), check).error, 1);
}

TEST(Rwkv7SampleCheck, CatchesATopPThatKeepsTooMuch) {
  Runtime& runtime = runtime_for(DeviceId::host());
  const DeviceInfo& device = runtime.device().info();
  const Op& op = find_op("rwkv7.sample");
  const Problem problem = Problem::parse(op, "batch=40,vocabulary=100");
  const Plan sound = op.plan(problem, op.default_config(problem, device), device);
  const Plan faulty = with_bug(sound, {"rwkv7/sample/kernels/sample.cuh", "top_p >= 1", "true"});
  Workbench workbench(runtime, problem);
  ASSERT_EQ(workbench.verify(workbench.bind(sound), 0).problem, "");
  EXPECT_GT(workbench.verify(workbench.bind(faulty), 0).error, 1);
}

TEST(Rwkv7ModelScore, IsRelativeToThePlainPassAboveAFloor) {
  using rwkv7_reference::Errors;
  Runtime& runtime = runtime_for(DeviceId::host());
  const rwkv7_op::Pass pass(Problem::parse(find_op("rwkv7.model"), "layers=1,channels=64"));
  const auto score = [&](Errors ours, Errors plain) {
    const Array result(runtime.device(), std::vector<float>(1));
    run_work(
        runtime, plain_step(pass, "score_against_plain", 1, {Ref{0}, Ref{1}, Ref{2}, 0.03}),
        {result, {runtime.device(), std::vector{ours}}, {runtime.device(), std::vector{plain}}});
    return result.read<float>()[0];
  };
  const Errors after_a_long_prompt{.squares = 1, .worst = 0.04F};
  EXPECT_LT(score({1.5, 0.06F}, after_a_long_prompt), 1);
  EXPECT_GT(score({1.5, 0.4F}, after_a_long_prompt), 1);
  EXPECT_GT(score({10, 0.06F}, after_a_long_prompt), 1);
  EXPECT_LT(score({1e-4, 0.01F}, {}), 1);
  EXPECT_GT(score({16e-4, 0.04F}, {}), 1);
  EXPECT_GT(score({}, {INFINITY, INFINITY}), 1);
}

}  // namespace
}  // namespace hone::test
