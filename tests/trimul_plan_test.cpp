#include <fmt/format.h>

#include "templates/builtin_ops.hpp"
#include "templates/trimul/problem.hpp"
#include "tests/support/testbed.hpp"
#include "tests/support/trimul_case.hpp"

namespace hone::test {
namespace {

TEST(TrimulPlan, TheDefaultIsValidForEveryWidthAndArchitecture) {
  for (const char* target : {"sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "host"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (int dim = 8; dim <= 1024; dim += 8) {
      for (int hidden = 8; hidden <= 256; hidden += 8) {
        const int form = (dim / 8 + hidden / 8 * 3) % 8;
        const Problem problem = trimul_problem(
            fmt::format("n=9,dim={},hidden={},gate={},dtype={},accuracy={}", dim, hidden,
                        form % 2 == 0 ? "before" : "after", form / 2 % 2 == 0 ? "f32" : "bf16",
                        form < 4 ? "fast" : "full"));
        ASSERT_EQ(problem.op()
                      .space(problem, device)
                      .violation(problem.op().default_config(problem, device)),
                  std::nullopt)
            << target << " " << problem.to_string();
      }
    }
  }
}

TEST(TrimulPlan, TrainingIgnoresPackingAndAWorkspaceLimit) {
  const std::string shape = "n=32,dim=64,hidden=64,dtype=bf16";
  for (const char* name : {"trimul_saving", "trimul_backward"}) {
    const Op& op = builtin_ops().at(name);
    EXPECT_EQ(Problem::parse(op, shape + ",packed=yes,workspace=1000000").to_string(),
              Problem::parse(op, shape).to_string());
  }
}

TEST(TrimulPlan, WorkspaceIsEightBytesForEachPairAndChannel) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  // Beside that it has three units for each sample's channels, a gain for each of its lines, the
  // packed weights and scratch for cuBLAS.
  for (const Problem& problem : builtin_ops().at("trimul").suite("standard")) {
    const Plan plan =
        problem.op().plan(problem, problem.op().default_config(problem, device), device);
    EXPECT_LE(plan.workspace_bytes(),
              problem["hidden"] * problem["batch"] * (8 * problem["n"] * problem["n"] + 12) +
                  4 * problem["batch"] * problem["n"] +
                  trimul_op::packed_bytes(trimul_op::Sizes(problem).form) + (1 << 20) + 1024);
  }
}

TEST(TrimulPlan, KeepsToALimitOrSaysWhatItNeeds) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  const Problem problem =
      trimul_problem("n=4096,dim=128,hidden=128,dtype=bf16,gate=after,workspace=6000000000");
  EXPECT_LE(problem.op()
                .plan(problem, problem.op().default_config(problem, device), device)
                .workspace_bytes(),
            6'000'000'000);
  EXPECT_TRUE(fails_with([] { trimul_problem("n=4096,dim=128,hidden=128,workspace=1000"); },
                         ErrorKind::invalid_argument, {"limit is 1000 bytes", "needs at least"}));
}

using TrimulCompiles = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(, TrimulCompiles, testing::Values("sm_80", "sm_90a", "sm_100", "sm_120"),
                         [](const auto& test) { return test.param; });

TEST_P(TrimulCompiles, WithoutSpills) {
  const DeviceInfo device = DeviceInfo::typical(GetParam());
  KernelStore store(device, nullptr);
  for (const char* shape :
       {"n=64,dim=128,hidden=128,gate=after,dtype=bf16", "n=64,dim=384,hidden=128"}) {
    const Problem problem = trimul_problem(shape);
    std::vector<Kernel> kernels =
        problem.op().plan(problem, problem.op().default_config(problem, device), device).kernels();
    const Check check = problem.op().checks(problem).front();
    for (const Plan* plan : {&check.fill, &check.reference, &check.measure}) {
      for (const Kernel& kernel : plan->kernels()) kernels.push_back(kernel);
    }
    for (const Kernel& kernel : kernels)
      EXPECT_EQ(store.get(kernel)->resources.spill_bytes, 0) << kernel.entry << " " << shape;
  }
}

}  // namespace
}  // namespace hone::test
