#include <fmt/format.h>

#include "core/config.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

TEST(QrPlan, TheDefaultIsValidAndItsWorkspaceModest) {
  for (const char* target : {"sm_80", "sm_86", "sm_90a"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (i64 m = 1; m < 20'000; m += 1 + m / 3) {
      for (const auto& [op, more] : {std::pair("geqrf", ""),
                                     {"orgqr", ""},
                                     {"qr", ""},
                                     {"qr", "mode=r"},
                                     {"geqrf", "dtype=f64"},
                                     {"qr", "dtype=f64"},
                                     {"qr", "dtype=f64,mode=r"}}) {
        for (const i64 n : {i64{1}, i64{5}, i64{9}, i64{33}, std::min<i64>(m, 300)}) {
          const i64 batch = ceil_div(3'000'000, m * n);
          const Problem problem =
              Problem::parse(find_op(op), fmt::format("batch={},m={},n={},{}", batch, m, n, more));
          const Config config = problem.op().default_config(problem, device);
          ASSERT_EQ(problem.op().space(problem, device).violation(config), std::nullopt)
              << problem.to_string();
          ASSERT_LE(problem.op().plan(problem, config, device).workspace_bytes(),
                    3 * batch * m * n * size_of(problem.type("dtype")) / 2)
              << target << " " << op << " " << problem.to_string();
        }
      }
    }
  }
}

// docs/qr.md has this table.
TEST(QrPlan, StripsTakeEveryHeightUpToAnArchitecturesLimit) {
  for (const auto& [target, limit] : {std::pair("sm_80", 896),
                                      {"sm_86", 512},
                                      {"sm_87", 896},
                                      {"sm_89", 512},
                                      {"sm_90a", 8192},
                                      {"sm_100", 8192},
                                      {"sm_103", 8192},
                                      {"sm_110", 8192},
                                      {"sm_120", 1792},
                                      {"sm_121", 1792}}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (int rows = 96; rows < 9000; rows += 32) {
      const Problem problem = Problem::parse(find_op("qr"), fmt::format("m={},n=100", rows));
      ASSERT_EQ(problem.op().default_config(problem, device).contains("HELD"), rows <= limit)
          << target << " " << rows;
    }
  }
}

TEST(QrPlan, ATeamSpreadsOverIdleSmsButNotOverBusyOnes) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  for (const char* op : {"geqrf", "orgqr", "qr"}) {
    const auto cluster_for = [&](int batch) {
      const Problem problem =
          Problem::parse(find_op(op), fmt::format("batch={},m=1024,n=256", batch));
      return integer(problem.op().default_config(problem, device), "CLUSTER");
    };
    EXPECT_GE(cluster_for(1), 4) << op;
    EXPECT_LE(cluster_for(500), 2) << op;
  }
}

TEST(QrPlan, LargeMatricesTakeFewerLaunchesThanColumnsAndAModestWorkspace) {
  for (const char* target : {"sm_86", "sm_90a"}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    for (const char* shape : {"n=8200", "n=8200,mode=r", "m=8300,n=8200,mode=r", "m=50257,n=768",
                              "m=200000,n=128", "m=1000000,n=32", "m=9000,n=20000"}) {
      for (const char* type : {"f32", "f64"}) {
        const Problem problem =
            Problem::parse(find_op("qr"), fmt::format("{},dtype={}", shape, type));
        const Plan plan =
            problem.op().plan(problem, problem.op().default_config(problem, device), device);
        SCOPED_TRACE(problem.to_string());
        EXPECT_LT(std::ssize(plan.steps()), std::min(problem["m"], problem["n"]) * 9 / 16);
        EXPECT_LE(plan.workspace_bytes(),
                  3 * problem["m"] * problem["n"] * size_of(problem.type("dtype")) / 2);
      }
    }
  }
}

// docs/qr.md has this table too.
TEST(QrPlan, TinyMatricesTakeOneLaunchAndNoWorkspace) {
  const DeviceInfo device = DeviceInfo::typical("sm_86");
  for (const auto& [type, narrow, limit] : {std::tuple("f32", 4, 512),
                                            {"f32", 8, 256},
                                            {"f32", 16, 128},
                                            {"f32", 32, 64},
                                            {"f64", 4, 256},
                                            {"f64", 8, 128},
                                            {"f64", 16, 64},
                                            {"f64", 32, 32}}) {
    for (int side = 1; side <= limit + 1; ++side) {
      for (const auto& [op, shape] :
           {std::pair("geqrf", fmt::format("batch=3,m={},n={}", narrow, side)),
            {"orgqr", fmt::format("batch=100000,m={},n={}", side, narrow)},
            {"qr", fmt::format("batch=100000,m={},n={}", side, narrow)}}) {
        const Problem problem = Problem::parse(find_op(op), shape + ",dtype=" + type);
        const Config config = problem.op().default_config(problem, device);
        const bool is_in_a_warp =
            config.contains("ROW_LANES") &&
            integer(config, "ROW_LANES") * integer(config, "COLUMN_LANES") <= 32;
        ASSERT_EQ(is_in_a_warp, side <= limit) << op << " " << shape;
        if (!config.contains("ROW_LANES")) continue;
        ASSERT_TRUE(problem.op().space(problem, device).contains(config)) << op << " " << shape;
        const Plan plan = problem.op().plan(problem, config, device);
        ASSERT_EQ(plan.steps().size(), 1U);
        ASSERT_EQ(plan.workspace_bytes(), 0);
      }
    }
  }
}

TEST(QrPlan, ABlockTakesSmallMatricesAndThoseThatAreAllLatency) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  for (const auto& [op, shape, is_tiny] : {std::tuple("qr", "batch=9999,n=80", true),
                                           {"qr", "n=81", false},
                                           {"qr", "m=2048,n=4", true},
                                           {"qr", "batch=999,m=2048,n=4", false},
                                           {"qr", "n=176,mode=r", true},
                                           {"geqrf", "batch=100,n=176", true},
                                           {"geqrf", "batch=999,n=176", false},
                                           {"orgqr", "n=64", false},
                                           {"qr", "batch=999,n=128,dtype=f64", true},
                                           {"qr", "n=129,dtype=f64", false}}) {
    const Problem problem = Problem::parse(find_op(op), shape);
    EXPECT_EQ(problem.op().default_config(problem, device).contains("ROW_LANES"), is_tiny)
        << op << " " << shape;
  }
}

TEST(QrPlan, CompilesForGpus) {
  for (const auto& [target, op, shape] : {std::tuple("sm_80", "orgqr", "n=40"),
                                          {"sm_86", "qr", "n=40"},
                                          {"sm_86", "qr", "m=12,n=7"},
                                          {"sm_100", "geqrf", "n=1100"},
                                          {"sm_80", "qr", "m=600,n=40,dtype=f64"},
                                          {"sm_90a", "qr", "m=9000,n=100"}}) {
    const DeviceInfo device = DeviceInfo::typical(target);
    const Problem problem = Problem::parse(find_op(op), shape);
    const Plan plan =
        problem.op().plan(problem, problem.op().default_config(problem, device), device);
    for (const auto& binary : KernelStore(device, nullptr).get_all(plan.kernels()))
      EXPECT_GT(binary->resources.registers, 0);
  }
}

TEST(QrPlan, NarrowMatricesAreFactoredAsOnePanel) {
  const DeviceInfo device = DeviceInfo::typical("sm_90a");
  for (const auto& [op, shape, is_blocked] : {std::tuple("qr", "m=3072,n=16", true),
                                              {"geqrf", "m=6500,n=1", true},
                                              {"qr", "m=3072,n=17", false},
                                              {"qr", "m=600,n=4,mode=complete", false},
                                              {"orgqr", "m=3072,n=4", false}}) {
    const Problem problem = Problem::parse(find_op(op), shape);
    EXPECT_EQ(problem.op().default_config(problem, device).contains("BLOCK"), is_blocked) << shape;
  }
}

}  // namespace
}  // namespace hone::test
