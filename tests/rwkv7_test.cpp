#include <fmt/format.h>

#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

using Rwkv7 = OnEachDevice;
HONE_ON_EACH_DEVICE(Rwkv7);
using Rwkv7OnGpu = OnGpu;

testing::AssertionResult a_random_config_passes(Runtime& runtime, const std::string& name,
                                                const std::string& shape, int seed,
                                                const Config& fixed = {}) {
  std::mt19937 random(seed);
  const Problem problem = Problem::parse(find_op("rwkv7." + name), shape);
  return passes_checks(runtime, "rwkv7." + name, shape,
                       random_config(problem, runtime.device().info(), random, fixed));
}

TEST_P(Rwkv7, PointwiseOperatorsOnRaggedShapes) {
  int seed = 0;
  for (const char* name : {"tmix_mix6", "tmix_vres_gate", "cmix_mix", "relu_square", "act_tanh",
                           "act_sigmoid", "add_vec", "tmix_kk_a_gate", "tmix_lnx_rkvres_xg"}) {
    const int channels = ++seed > 7 ? 384 : std::array{1, 77, 200}[seed % 3];
    EXPECT_TRUE(a_random_config_passes(
        runtime(), name,
        fmt::format("batch=3,tokens={},channels={},dtype={},alignment={}", 1 + seed % 4, channels,
                    seed % 2 == 0 ? "f16" : "bf16", seed == 8 ? "element" : "vector"),
        seed));
  }
}

TEST_P(Rwkv7, Wkv) {
  EXPECT_TRUE(a_random_config_passes(runtime(), "wkv", "batch=2,tokens=37,channels=128", 1));
  // Each buffer is filled again, and the last chunk has a run of tokens and some left over.
  for (const int loaders : {0, 128})
    EXPECT_TRUE(
        passes_checks(runtime(), "rwkv7.wkv", "tokens=59,channels=64", {{"LOADERS", loaders}}));
  EXPECT_TRUE(
      a_random_config_passes(runtime(), "wkv", "batch=3,channels=64,dtype=bf16,state=half", 2));
}

TEST_P(Rwkv7, ChunkedWkv) {
  // Each stage is filled again, and the last chunk is ragged.
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.chunked_wkv", "batch=2,tokens=75,channels=128",
                            {{"PRODUCERS", 2}}));
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.chunked_wkv",
                            "tokens=64,channels=64,dtype=bf16,state=half",
                            {{"PRODUCERS", 3}, {"WGMMA", 0}}));
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.chunked_wkv", "channels=64,state=half"));
}

TEST_P(Rwkv7, EachDownProjection) {
  const Value sum = device().info().has_clusters() ? "cluster" : "kernel";
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down_relu", "batch=2,channels=192,ffn=4360",
                                     1, {{"ALGORITHM", "rows"}, {"SUM", sum}, {"SPLITS", 2}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down", "channels=64,dtype=bf16", 2,
                                     {{"ALGORITHM", "rows"}, {"SUM", "kernel"}, {"SPLITS", 1}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down_relu", "batch=37,channels=192,ffn=776",
                                     3, {{"ALGORITHM", "union"}, {"SUM", sum}, {"SPLITS", 2}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix",
                                     "batch=3,tokens=2,channels=64,ffn=1032,dtype=bf16", 4,
                                     {{"ALGORITHM", "union"}, {"SUM", "kernel"}, {"GUESSED", 2}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down_relu", "batch=5,channels=128", 5,
                                     {{"ALGORITHM", "dense"}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down", "batch=5,channels=128,dtype=bf16", 6,
                                     {{"ALGORITHM", "dense"}}));
}

TEST_P(Rwkv7, StreamedAndUpProjections) {
  if (!device().info().has_wgmma()) GTEST_SKIP() << "needs an sm_90 GPU";
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down_relu", "batch=50,channels=192,ffn=456",
                                     1,
                                     {{"ALGORITHM", "stream"}, {"SUM", "kernel"}, {"SPLITS", 2}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix_down", "batch=20,channels=64,ffn=520", 2,
                                     {{"ALGORITHM", "stream"}, {"SPLITS", 1}, {"STAGES", 2}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix", "batch=3,channels=320,ffn=72", 3,
                                     {{"UP_ALGORITHM", "stream"},
                                      {"UP_SUM", "cluster"},
                                      {"UP_SPLITS", 2},
                                      {"ALGORITHM", "dense"}}));
  EXPECT_TRUE(a_random_config_passes(runtime(), "cmix", "batch=3,channels=64,ffn=200,dtype=bf16", 4,
                                     {{"UP_ALGORITHM", "dense"}, {"ALGORITHM", "stream"}}));
}

TEST_F(Rwkv7OnGpu, ManyRowsAndLongSequences) {
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.tmix_mix6", "batch=256,tokens=2,channels=4096"));
  for (const char* name : {"rwkv7.cmix_mix", "rwkv7.tmix_lnx_rkvres_xg", "rwkv7.wkv", "rwkv7.cmix"})
    EXPECT_TRUE(passes_checks(runtime(), name, "batch=70000,channels=64", {}, 2));
  for (const char* name : {"rwkv7.wkv", "rwkv7.chunked_wkv"})
    EXPECT_TRUE(passes_checks(runtime(), name, "tokens=4099,channels=128", {}, 4));
  EXPECT_TRUE(passes_checks(runtime(), "rwkv7.add_vec", "batch=530000,channels=4096", {}, 1));
}

std::set<std::string> kernels_for(const Op& op, const DeviceInfo& device, int rows, int channels) {
  const Problem problem(op, {{"batch", 1 + rows % 3}, {"tokens", rows}, {"channels", channels}});
  const Config config = op.default_config(problem, device);
  EXPECT_EQ(op.space(problem, device).violation(config), std::nullopt)
      << op.name() << " " << problem.to_string();
  std::set<std::string> kernels;
  for (const Kernel& kernel : op.plan(problem, config, device).kernels())
    kernels.insert(kernel.entry + kernel.stub());
  return kernels;
}

TEST(Rwkv7Plan, TheDefaultIsValidAndFewKernelsServeAllRowCounts) {
  for (const auto& op : builtin_ops().all()) {
    for (const char* target : {"sm_80", "sm_86", "sm_90a"}) {
      const std::string& name = op->name();
      if (!name.starts_with("rwkv7.") || name == "rwkv7.model" || name == "rwkv7.sample") continue;
      std::set<std::string> kernels;
      for (int rows = 1; rows < 70'000; rows += 1 + rows / 8)
        kernels.merge(kernels_for(*op, DeviceInfo::typical(target), rows, 4096));
      // cmix alone has two projections.
      EXPECT_LE(kernels.size(), op->name() == "rwkv7.cmix" ? 18 : 16) << op->name();
      for (const int channels : {64, 384, 65536})
        kernels_for(*op, DeviceInfo::typical(target), 9, channels);
    }
  }
}

TEST(Rwkv7Plan, CompilesForGpusWithoutSpills) {
  int turn = 0;
  for (const char* name : {"tmix_mix6", "tmix_kk_a_gate", "act_tanh", "wkv", "cmix_down",
                           "cmix_down_relu", "cmix", "chunked_wkv"}) {
    const DeviceInfo device =
        DeviceInfo::typical(std::array{"sm_90a", "sm_80", "sm_100"}[turn++ % 3]);
    const Op& op = find_op(std::string("rwkv7.") + name);
    const Problem problem(op, {{"batch", std::array{1, 64, 300}[turn % 3]}, {"channels", 4096}});
    for (const auto& binary :
         KernelStore(device, nullptr)
             .get_all(op.plan(problem, op.default_config(problem, device), device).kernels()))
      EXPECT_EQ(binary->resources.spill_bytes, 0) << binary->symbol;
  }
}

}  // namespace
}  // namespace hone::test
