#include "tuner/survey.hpp"

#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class Surveying : public testing::Test {
 protected:
  using Passes = std::function<std::optional<bool>(const Problem&, const Config& scalars)>;

  static Coverage around(i64 n, i64 items, const Passes& passes, Seconds time = Seconds(100)) {
    const VerifyAt verify = [&](const Problem& problem, const Config& scalars,
                                const Config& config) {
      EXPECT_TRUE(problem.op().space(problem, {}).contains(config));
      const std::optional<bool> passed = passes(problem, scalars);
      return passed ? std::optional(Verdict{0, *passed ? "" : "wrong"}) : std::nullopt;
    };
    return survey(Problem(test_ops().at("scale"), {{"n", n}}),
                  {{"ITEMS", items}, {"PRECISION", "high"}}, DeviceInfo::typical("host"), verify,
                  time);
  }
};

TEST_F(Surveying, NeverCoversASizeOutsideWhereTheWinnerIsRight) {
  std::mt19937 random(1);
  int widened = 0;
  for (int round = 0; round < 50; ++round) {
    const i64 items = i64{1} << (random() % 3);
    const i64 n = items * static_cast<i64>(1 + random() % 500);
    const auto least = static_cast<i64>(random() % 2 == 0 ? 1 : 1 + random() % n);
    const i64 most = n + static_cast<i64>(random() % (30 * n));
    const Coverage coverage = around(n, items, [&](const Problem& problem, const Config&) {
      return least <= problem["n"] && problem["n"] <= most;
    });
    if (!coverage.fields.contains("n")) continue;
    ++widened;
    EXPECT_GE(coverage.fields.at("n").low, least) << n;
    EXPECT_LE(coverage.fields.at("n").high, most) << n;
  }
  EXPECT_GT(widened, 25);
}

TEST_F(Surveying, EndsWhereTheReferenceDoes) {
  const Coverage coverage = around(100, 1, [](const Problem& problem, const Config& scalars) {
    const bool is_negative = scalars.contains("a") && scalars.at("a") < Value(0.0);
    return problem["n"] > 300 || is_negative ? std::nullopt : std::optional(true);
  });
  EXPECT_EQ(coverage.fields.at("n").low, 1);
  EXPECT_TRUE(coverage.fields.at("n").contains(200));
  EXPECT_FALSE(coverage.fields.at("n").contains(301));
  EXPECT_EQ(coverage.scalars.at("a").low, 0);
  EXPECT_EQ(coverage.scalars.at("a").high, 32);
  EXPECT_FALSE(coverage.fields.contains("density"));
}

TEST_F(Surveying, CoversNothingWithoutTime) {
  int probes = 0;
  const auto count = [&](const Problem&, const Config&) { return ++probes > 0; };
  EXPECT_TRUE(around(100, 1, count, Seconds(0)).fields.empty());
  EXPECT_EQ(probes, 0);
}

}  // namespace
}  // namespace hone::test
