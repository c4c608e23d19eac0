// The backward pass against its own checks. tests/python holds it, and so also the plan that is
// their reference, against autograd.

#include <fmt/format.h>

#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

using TrimulBackward = OnEachDevice;
HONE_ON_EACH_DEVICE(TrimulBackward);
using TrimulBackwardOnGpu = OnGpu;

constexpr std::array kWidths = {64, 128, 192, 256};

void check_sampled_configs(Runtime& runtime, int count, int most_n, int most_checks) {
  for (int seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    const std::string shape =
        fmt::format("batch={},n={},dim={},hidden={},gate=after,{}", 1 + seed % 3,
                    2 + random() % (most_n - 1), kWidths[(seed + 1) % 4], kWidths[seed / 4 % 4],
                    seed % 2 == 0 ? "dtype=bf16,weights=bf16,saved=yes,mask=u8"
                                  : "direction=incoming,residual=yes");
    const Problem problem = Problem::parse(builtin_ops().at("trimul_backward"), shape);
    EXPECT_TRUE(passes_checks(runtime, "trimul_backward", shape,
                              random_config(problem, runtime.device().info(), random),
                              most_checks));
  }
}

TEST_P(TrimulBackward, SampledConfigsOnRaggedShapes) { check_sampled_configs(runtime(), 2, 12, 1); }

TEST_F(TrimulBackwardOnGpu, EveryWidth) { check_sampled_configs(runtime(), 16, 200, 2); }

TEST_P(TrimulBackward, HardInputs) {
  EXPECT_TRUE(passes_checks(runtime(), "trimul_backward",
                            "n=9,dim=64,hidden=64,dtype=bf16,gate=after,saved=yes"));
}

TEST_F(TrimulBackwardOnGpu, HardInputsInEveryForm) {
  for (const char* form :
       {"gate=after,dtype=bf16,saved=yes", "gate=after", "gate=after,dtype=f16,weights=f16",
        "gate=before,dtype=bf16,saved=yes", "gate=before,accuracy=full"}) {
    EXPECT_TRUE(passes_checks(runtime(), "trimul_backward",
                              fmt::format("batch=2,n=101,dim=128,hidden=128,{}", form)));
  }
}

// The worst of many runs is judged, so a large n needs inputs with no long tails.
TEST_F(TrimulBackwardOnGpu, HardInputsAtAModelsSize) {
  EXPECT_TRUE(passes_checks(runtime(), "trimul_backward",
                            "n=768,dim=128,hidden=128,dtype=bf16,gate=after,saved=yes"));
}

TEST(TrimulBackwardPlan, TheDefaultIsValidForEveryWidth) {
  const Op& op = builtin_ops().at("trimul_backward");
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  for (const int dim : kWidths) {
    for (const int hidden : kWidths) {
      const Problem problem =
          Problem::parse(op, fmt::format("n=9,dim={},hidden={},gate=after", dim, hidden));
      EXPECT_EQ(op.space(problem, device).violation(op.default_config(problem, device)),
                std::nullopt)
          << problem.to_string();
    }
  }
}

TEST(TrimulBackwardPlan, BothPlansAndTheirChecksCompileForAGpu) {
  const Op& op = builtin_ops().at("trimul_backward");
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  KernelStore store(device, nullptr);
  for (const char* gate : {"after", "before"}) {
    const Problem problem =
        Problem::parse(op, fmt::format("n=9,dim=64,hidden=64,dtype=bf16,saved=yes,gate={}", gate));
    const Check check = op.checks(problem).front();
    for (const Plan& plan : {op.plan(problem, op.default_config(problem, device), device),
                             check.fill, check.reference, check.measure}) {
      for (const Kernel& kernel : plan.kernels())
        EXPECT_EQ(store.get(kernel)->resources.spill_bytes, 0) << kernel.entry;
    }
  }
}

}  // namespace
}  // namespace hone::test
