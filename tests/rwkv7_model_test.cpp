#include <random>

#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

using Rwkv7Model = OnEachDevice;
HONE_ON_EACH_DEVICE(Rwkv7Model);
using Rwkv7ModelOnGpu = OnGpu;

TEST_P(Rwkv7Model, TheLibraryPathOnRaggedSequences) {
  Config config = {{"ALGORITHM", "dense"}, {"BRANCHES", 1}};
  for (const char* product : {"INPUTS", "LOW_RANK", "OUTPUT", "KEY"})
    config[fmt::format("{}_METHOD", product)] = "cublas";
  for (const char* heads : {"operators", "chunked"}) {
    config["HEADS"] = heads;
    EXPECT_TRUE(
        passes_checks(runtime(), "rwkv7.model",
                      "batch=3,tokens=19,missing=2,slots=5,layers=2,channels=128,vocabulary="
                      "50,rank_g=40,logits=all",
                      config));
  }
}

TEST_P(Rwkv7Model, OneTokenInOneKernel) {
  // Fewer heads than blocks and more, and ranks that take a stage for every few channels.
  for (const char* sizes :
       {"channels=64,ffn=8,state=f16", "channels=320,ffn=264,rank_g=600,dtype=bf16"}) {
    EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model",
                              fmt::format("slots=2,layers=3,vocabulary=51,{}", sizes),
                              {{"PASS", "persistent"}}));
  }
}

TEST_P(Rwkv7Model, SpansOfAPromptJoinUp) {
  // With four, the last span is short or empty.
  for (const int spans : {2, 4}) {
    EXPECT_TRUE(passes_checks(
        runtime(), "rwkv7.model",
        "batch=2,tokens=97,missing=1,layers=2,channels=64,ffn=64,vocabulary=50,logits=all",
        {{"HEADS", "chunked"}, {"SPANS", spans}, {"PRODUCERS", 2}}));
  }
}

TEST_P(Rwkv7Model, PromptsGoInChunksBesideTheOtherSequences) {
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model",
                            "batch=5,tokens=18,missing=4,layers=2,channels=64,vocabulary=50",
                            {{"HEADS", "chunked"},
                             {"PROMPTS", 2},
                             {"SPANS", 2},
                             {"NORM_ROWS", 4},
                             {"LAST_LAYER", "needed"}}));
}

TEST_P(Rwkv7Model, GroupedGemms) {
  if (!device().info().has_wgmma()) GTEST_SKIP() << "needs an sm_90 GPU";
  Config config = {{"INPUTS_WIDTH", 64},  {"INPUTS_CLUSTER", 2},  {"LOW_RANK_CONSUMERS", 1},
                   {"OUTPUT_WIDTH", 256}, {"ALGORITHM", "dense"}, {"NORM_ROWS", 2}};
  for (const char* product : {"INPUTS", "LOW_RANK", "OUTPUT", "KEY"})
    config[fmt::format("{}_METHOD", product)] = "grouped";
  EXPECT_TRUE(passes_checks(
      runtime(), "rwkv7.model",
      "batch=3,tokens=23,layers=2,channels=128,ffn=136,vocabulary=50,rank_g=72", config));
}

TEST_P(Rwkv7Model, TheSamplerDrawsAllowedIdsWhateverItsConfig) {
  const std::string shape = is_host() ? "batch=2,vocabulary=4500" : "batch=300,vocabulary=65529";
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.sample", shape, {{"THREADS", 64}, {"LOADS", 4}}));
}

TEST_F(Rwkv7ModelOnGpu, BucketsOfRaggedPasses) {
  for (const char* rows : {"tokens=65,missing=1", "batch=96,tokens=3,missing=96"})
    EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model",
                              fmt::format("{},layers=2,channels=128,vocabulary=50", rows)));
}

TEST_F(Rwkv7ModelOnGpu, EachWayOfFetching) {
  Config config = {{"INPUTS_FETCH", "l2"}, {"OUTPUT_FETCH", "direct"}, {"KEY_FETCH", "ahead"}};
  for (const char* product : {"INPUTS", "OUTPUT", "KEY"})
    config[fmt::format("{}_METHOD", product)] = "skinny";
  for (const char* rows : {"batch=3", "batch=2,tokens=15,missing=1"})
    EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model",
                              fmt::format("{},layers=2,channels=128,vocabulary=50", rows), config,
                              1));
}

TEST_F(Rwkv7ModelOnGpu, ADeepModelOnALongPrompt) {
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model",
                            "tokens=2000,layers=32,channels=1024,vocabulary=1000,state=f16"));
}

TEST_F(Rwkv7ModelOnGpu, SampledConfigs) {
  for (int seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const int batch = std::array{1, 3, 20, 7}[seed % 4];
    const int tokens = std::array{1, 2, 37}[seed % 3];
    const std::string shape = fmt::format(
        "batch={},tokens={},missing={},slots=21,layers=3,channels={},ffn=1032,vocabulary=1001,rank_"
        "g=72,dtype={},state={}",
        batch, tokens, tokens > 1 ? batch / 2 : 0, seed < 6 ? 320 : 1024,
        seed % 5 == 4 ? "bf16" : "f16", seed % 2 == 0 ? "f32" : "f16");
    const Problem problem = Problem::parse(find_op("rwkv7.model"), shape);
    EXPECT_TRUE(passes_checks(runtime(), "rwkv7.model", shape,
                              random_config(problem, device().info(), random)));
  }
}

// A green context, and a frozen cache from a card with other SMs, both fall back on that default.
TEST(Rwkv7ModelPlan, OnAPartOfAGpuTheDefaultIsNotCooperative) {
  const Problem problem = Problem::parse(find_op("rwkv7.model"), "layers=2,channels=2048");
  const DeviceInfo whole = DeviceInfo::typical("sm_90a");
  for (const DeviceInfo& device : {whole, whole.in_part()}) {
    const Config config = problem.op().default_config(problem, device);
    EXPECT_EQ(problem.op().plan(problem, config, whole).is_cooperative(), device.is_whole);
  }
}

TEST(Rwkv7ModelPlan, TheDefaultIsValidAndLayersShareTheirWorkspace) {
  const Op& op = find_op("rwkv7.model");
  for (const char* target : {"sm_80", "sm_86", "sm_90a"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (int rows = 1; rows < 5000; rows += 1 + rows / 2) {
      const auto workspace = [&](int layers) {
        const Problem problem(op, {{rows % 2 == 0 ? "batch" : "tokens", rows},
                                   {"layers", layers},
                                   {"channels", 64 << rows % 8}});
        const Config config = op.default_config(problem, device);
        EXPECT_EQ(op.space(problem, device).violation(config), std::nullopt) << problem.to_string();
        return op.plan(problem, config, device).workspace_bytes();
      };
      EXPECT_EQ(workspace(1), workspace(3));
    }
  }
}

TEST(Rwkv7ModelPlan, TheDefaultIsValidAtEveryWidthForFewRows) {
  const Op& op = find_op("rwkv7.model");
  for (const char* target : {"sm_80", "sm_86", "sm_90a", "sm_120"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (const int channels : {64, 512, 768, 1024, 1088, 2560, 4096, 8192}) {
      for (const int rows : {1, 8, 9, 16, 17, 32, 33, 64, 65, 129}) {
        for (const char* field : {"batch", "tokens"}) {
          const Problem problem(op, {{field, rows}, {"layers", 2}, {"channels", channels}});
          EXPECT_EQ(op.space(problem, device).violation(op.default_config(problem, device)),
                    std::nullopt)
              << target << " " << problem.to_string();
        }
      }
    }
  }
}

}  // namespace
}  // namespace hone::test
