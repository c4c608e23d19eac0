#include "templates/pair/plan/plans.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

struct PairCase {
  const char* name;
  const char* op;
  const char* shape;
  Config changes = {};
  int most_checks = 100;
};

constexpr const char* kAttention = "triangle_attention";
constexpr const char* kUpdate = "triangle_attention_update";

/// Each has tiles, groups and shares of queries that are short.
const PairCase kPairCases[] = {
    {"Attention", kAttention, "n=4,heads=1,queries=70,keys=200,dtype=bf16,masked=yes"},
    {"AttentionInManyTasks",
     kAttention,
     "batch=2,n=3,heads=3,queries=130,keys=9,width=16,dtype=f16,bias=f32",
     {{"ATTENTION_CONSUMERS", 2}, {"ATTENTION_ROWS", 2}, {"ATTENTION_QUERY_STAGES", 1}},
     1},
    {"AttentionByMma",
     kAttention,
     "n=2,heads=1,queries=20,keys=140,width=64,dtype=f32,masked=yes,mask=u8",
     {{"ATTENTION_PIPELINE", "mma"},
      {"ATTENTION_CONSUMERS", 1},
      {"ATTENTION_ROWS", 1},
      {"ATTENTION_STAGES", 2}}},
    {"AttentionInTwoParts", kAttention, "n=3,heads=1,queries=20,keys=99,masked=yes"},
    {"AttentionOfFp32InFp16", kAttention, "n=2,heads=1,queries=9,keys=96,precision=f16", {}, 1},
    {"UpdateWithALazyMaximum", kUpdate, "n=70,dim=8,heads=1,width=16,dtype=bf16,masked=yes"},
    {"UpdateOfTheEndingNodeInStrips", kUpdate,
     "batch=2,n=7,dim=72,heads=3,width=24,node=ending,transpose_bias=yes,masked=yes,biased=yes,"
     "residual=yes,workspace=640000"},
    {"Transition", "transition", "rows=70,dim=128,hidden=296,dtype=bf16"},
    {"TransitionInTwoParts",
     "transition",
     "rows=70,dim=72,hidden=72,biased=yes",
     {{"MLP_CONSUMERS", 2}, {"MLP_PARKS", 1}, {"MLP_STAGES", 3}}},
    {"WideTransitionByMma",
     "transition",
     "rows=70,dim=200,hidden=40,activation=relu,dtype=f16,biased=yes,residual=yes",
     {{"MLP_PIPELINE", "mma"}, {"MLP_CONSUMERS", 1}, {"MLP_STAGES", 1}},
     1},
};

using PairOnHost = testing::TestWithParam<PairCase>;
INSTANTIATE_TEST_SUITE_P(, PairOnHost, testing::ValuesIn(kPairCases),
                         [](const auto& test) { return test.param.name; });

TEST_P(PairOnHost, PassesItsChecks) {
  const PairCase& each = GetParam();
  EXPECT_TRUE(passes_checks(runtime_for(DeviceId::host()), each.op, each.shape, each.changes,
                            each.most_checks));
}

using PairOnEachDevice = OnEachDevice;
HONE_ON_EACH_DEVICE(PairOnEachDevice);

TEST_P(PairOnEachDevice, WideFp32HeadsMakeDoWithOneStageOnSmallerGpus) {
  const DeviceInfo smaller = DeviceInfo::typical("sm_86");
  const Op& op = find_op(kAttention);
  const Problem problem = Problem::parse(op, "n=2,heads=1,queries=20,keys=140,width=64,masked=yes");
  const Config config = op.default_config(problem, smaller);
  ASSERT_EQ(config.at("ATTENTION_STAGES"), Value{1});
  Workbench workbench(runtime(), problem);
  const Contender contender = workbench.bind(op.plan(problem, config, smaller));
  for (int check = 0; check < workbench.check_count(); ++check)
    EXPECT_EQ(workbench.verify(contender, check).problem, "");
}

TEST_P(PairOnEachDevice, TheLastTileMayHaveAnyLength) {
  for (int keys = 65; keys <= 128; keys += 7) {
    const std::string shape = "n=3,heads=1,queries=9,dtype=bf16,masked=yes,keys=";
    EXPECT_TRUE(passes_checks(runtime(), kAttention, shape + std::to_string(keys), {}, 1));
  }
}

using PairOnGpu = OnGpu;

const PairCase kLargePairCases[] = {
    {"", kAttention, "n=259,dtype=bf16,masked=yes"},
    {"", kAttention, "n=2,heads=2,queries=70,keys=5120,width=64,dtype=f16"},
    {"", kUpdate, "n=259,dim=128,dtype=bf16,masked=yes,node=ending"},
    {"", kUpdate, "n=163,dim=128,masked=yes,biased=yes"},
    {"", "transition", "rows=70001,dim=128,dtype=bf16"},
    {"", "transition", "rows=30001,dim=256,biased=yes"}};

TEST_F(PairOnGpu, SmallShapes) {
  for (const PairCase& each : kPairCases)
    EXPECT_TRUE(passes_checks(runtime(), each.op, each.shape));
}

TEST_F(PairOnGpu, ManyTilesForEachBlock) {
  for (const PairCase& each : kLargePairCases)
    EXPECT_TRUE(passes_checks(runtime(), each.op, each.shape));
}

TEST_F(PairOnGpu, SampledConfigs) {
  std::mt19937 random(1);
  for (const PairCase& each : kLargePairCases) {
    const Problem problem = Problem::parse(find_op(each.op), each.shape);
    for (int draw = 0; draw < 3; ++draw) {
      EXPECT_TRUE(passes_checks(runtime(), each.op, each.shape,
                                random_config(problem, device().info(), random)));
    }
  }
}

TEST(Pair, TheWidestProblemsHaveADefaultOnEveryDevice) {
  for (const char* target : {"sm_80", "sm_86", "sm_90a", "sm_120"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (const auto& [op, shape] : {std::pair{kAttention, "n=5120,width=64,masked=yes"},
                                    {kUpdate, "n=5120,dim=384,heads=16,width=64,masked=yes"},
                                    {"transition", "rows=1,dim=384"},
                                    {"transition", "rows=1,dim=320"}}) {
      const Problem problem = Problem::parse(find_op(op), shape);
      const Config config = problem.op().default_config(problem, device);
      EXPECT_EQ(problem.op().space(problem, device).violation(config), std::nullopt) << shape;
    }
  }
}

TEST(Pair, EveryConfigKeepsToTheLeastWorkspace) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  const Op& op = find_op(kUpdate);
  const std::string shape = "n=4096,dim=128,dtype=bf16,masked=yes";
  const i64 least = pair_op::least_workspace(pair_op::Update::of(Problem::parse(op, shape)));
  EXPECT_LT(least, 80 * 4096 * 4096);
  const auto limited = [&](i64 bytes) {
    return Problem::parse(op, shape + ",workspace=" + std::to_string(bytes));
  };
  std::mt19937 random(1);
  for (int draw = 0; draw < 20; ++draw) {
    const Config config = random_config(limited(least), device, random);
    EXPECT_LE(op.plan(limited(least), config, device).workspace_bytes(), least);
  }
  EXPECT_TRUE(fails_with([&] { limited(least - 1); }, ErrorKind::invalid_argument,
                         {"needs at least " + std::to_string(least)}));
}

}  // namespace
}  // namespace hone::test
