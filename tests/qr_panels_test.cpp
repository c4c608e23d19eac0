#include <fmt/format.h>

#include "templates/qr/kernels/layout.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

using QrPanels = OnEachDevice;
HONE_ON_EACH_DEVICE(QrPanels);
using QrPanelsOnGpu = OnGpu;

TEST_P(QrPanels, NarrowInOneBlock) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=2051,n=3"));
  EXPECT_TRUE(
      passes_checks(runtime(), "geqrf", "batch=2,m=500,n=13,layout=column_major,dtype=f64"));
}

TEST_P(QrPanels, NarrowInATree) {
  const Config small = {{"WARPS", 4}};
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=2050,n=1", small));
  EXPECT_TRUE(
      passes_checks(runtime(), "geqrf", "m=1030,n=7,leading=9,output=in_place,dtype=f64", small));
}

TEST_P(QrPanels, ThreeLevels) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=1800,n=32,dtype=f64", {{"WARPS", 4}}));
}

// Each warp of qr_expand takes several chunks.
TEST_P(QrPanels, AFullBlock) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=1024,n=9,dtype=f64", {{"WARPS", 8}}, 1));
}

// The families that Cholesky QR declines go to TSQR, and in a mixed batch just some matrices do.
TEST_P(QrPanels, ByCholeskyOrElseByTsqr) {
  const Config cholesky = {{"PANEL", "cholesky"}};
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=2,m=2100,n=11", cholesky));
  EXPECT_TRUE(
      passes_checks(runtime(), "geqrf", "m=530,n=41,layout=column_major,dtype=f64", cholesky));
}

TEST_P(QrPanels, CholeskyTakesDensePanelsAndNoSingularOnes) {
  for (const char* shape : {"m=2100,n=11", "m=2100,n=11,dtype=f64"}) {
    const Problem problem = Problem::parse(find_op("qr"), shape);
    Config config = problem.op().default_config(problem, device().info());
    config["PANEL"] = "cholesky";
    const Plan whole = problem.op().plan(problem, config, device().info());
    Plan without_tsqr;
    without_tsqr.reserve("all", whole.workspace_bytes());
    for (const Step& step : whole.steps()) {
      const std::string& entry = std::get<Launch>(step.work).kernel.entry;
      if (!entry.ends_with("qr_panel") && !entry.ends_with("qr_expand"))
        without_tsqr.add(step.stage, step.work);
    }
    Workbench workbench(runtime(), problem);
    const Contender contender = workbench.bind(without_tsqr);
    EXPECT_EQ(workbench.verify(contender, static_cast<int>(qr_op::Family::dense)).problem, "");
    EXPECT_NE(
        workbench.verify(contender, static_cast<int>(qr_op::Family::exactly_low_rank)).problem, "");
  }
}

TEST_F(QrPanelsOnGpu, EachWidthInEachShapeOfTree) {
  for (const char* kind : {"", "layout=column_major,dtype=f64"}) {
    for (const int n : {3, 8, 13, 32}) {
      for (const auto& [batch, m] : {std::pair(300, 600), {2, 3072}, {1, 50'257}, {1, 400'000}}) {
        const std::string shape = fmt::format("batch={},m={},n={},{}", batch, m, n, kind);
        EXPECT_TRUE(passes_checks(runtime(), batch == 2 ? "geqrf" : "qr", shape));
      }
    }
  }
}

}  // namespace
}  // namespace hone::test
