#include "cache/exchange.hpp"
#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class Siblings : public testing::Test {
 protected:
  static DeviceInfo card(const char* name, int sm_count, const char* target = "sm_90a") {
    DeviceInfo device = DeviceInfo::typical(target);
    device.name = name;
    device.sm_count = sm_count;
    return device;
  }

  static Problem scale(int n) { return {test_ops().at("scale"), {{"n", n}}}; }
  static Config items(int count, const char* precision = "high") {
    return {{"ITEMS", count}, {"PRECISION", precision}};
  }

  void store(const DeviceInfo& device, const Problem& problem, const Config& config,
             std::optional<Coverage> coverage = {}) const {
    Cache(path).store_result(
        {.key = result_key(problem, device),
         .config = config,
         .time_us = 1,
         .provenance = freshness_for(device, std::nullopt).provenance(problem, config),
         .coverage = std::move(coverage)});
  }

  Choice choice(const DeviceInfo& device, const Problem& problem) const {
    Layers layers({.cache = path});
    return choose_config(problem, layers, freshness_for(device, std::nullopt)).choice;
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "cache.db";
  DeviceInfo h100 = card("H100", 132);
  DeviceInfo h200 = card("H200", 132);
  DeviceInfo pcie = card("H100 PCIe", 114);
};

TEST_F(Siblings, LendWithinAnArchitectureAndAfterTheCardsOwnResults) {
  store(h100, scale(128), items(4));
  EXPECT_EQ(choice(h200, scale(128)).origin, Origin::sibling);
  EXPECT_EQ(choice(pcie, scale(256)).origin, Origin::sibling);
  EXPECT_EQ(choice(pcie, scale(256)).config, items(4));
  EXPECT_EQ(choice(pcie, scale(127)).origin, Origin::fallback);
  EXPECT_EQ(choice(card("A100", 108, "sm_80"), scale(128)).origin, Origin::fallback);
  EXPECT_EQ(choice(DeviceInfo::typical("host"), scale(128)).origin, Origin::fallback);

  store(h200, scale(4096), items(2));
  EXPECT_EQ(choice(h200, scale(128)).origin, Origin::nearest);
}

TEST_F(Siblings, TheMostSimilarCardLends) {
  store(h100, scale(128), items(4));
  store(pcie, scale(128), items(2));
  EXPECT_EQ(choice(h200, scale(128)).config, items(4));
  EXPECT_EQ(choice(card("H800 PCIe", 114), scale(128)).config, items(2));
}

TEST_F(Siblings, LendAPrecisionOnlyForTheSameProblemAndSmCount) {
  store(h100, scale(128), items(4, "low"));
  EXPECT_EQ(choice(h200, scale(128)).config, items(4, "low"));
  EXPECT_EQ(choice(h200, scale(132)).config, items(4));
  EXPECT_EQ(choice(pcie, scale(128)).config, items(4));
}

TEST_F(Siblings, AUsersKernelIsLentOnlyWhereItPassed) {
  write_file(folder.path() / "k.json", R"json({
    "code": "__global__ void k(float* y) {}", "kernel": "k", "shape": ["n"],
    "parameters": {"THREADS": [32, 64]}, "grid": "ceil_div(n, THREADS)", "block": "THREADS",
    "arguments": {"name": "y", "role": "out", "type": "f32", "size": "n"}})json");
  const auto sized = [&op = load_manifest(folder.path() / "k.json")](int n) {
    return Problem(op, {{"n", n}});
  };
  store(h100, sized(100), {{"THREADS", 64}}, Coverage{{{"n", {50, 200}}}, {}, 800});
  EXPECT_EQ(choice(pcie, sized(200)).origin, Origin::sibling);
  EXPECT_EQ(choice(pcie, sized(201)).origin, Origin::fallback);
}

TEST_F(Siblings, EveryShippedResultServesAnH200) {
  for (const char* name : {"trimul", "geqrf", "rwkv7.cmix"}) {
    const Op& op = find_op(name);
    const std::vector<Result> shipped = parse_results(op.shipped_results(), name);
    ASSERT_FALSE(shipped.empty()) << name;
    for (const Result& result : shipped) {
      const Choice lent = choice(h200, Problem::parse(op, result.key.shape));
      EXPECT_EQ(lent.origin, Origin::sibling) << name << " " << result.key.shape;
      EXPECT_EQ(lent.tuned_shape, result.key.shape) << name;
    }
  }
}

}  // namespace
}  // namespace hone::test
