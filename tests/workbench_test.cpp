#include "tuner/workbench.hpp"

#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/timing.hpp"

namespace hone::test {
namespace {

/// The faulty op, which counts how often a reference is computed.
class CountingOp final : public Op {
 public:
  CountingOp() : Op("counting", "", inner().fields(), {}) {}

  std::vector<Operand> operands(const Problem& problem) const override {
    return inner().operands(problem);
  }
  Space space(const Problem& problem, const DeviceInfo& device) const override {
    return inner().space(problem, device);
  }
  Config default_config(const Problem& problem, const DeviceInfo& device) const override {
    return inner().default_config(problem, device);
  }
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return inner().plan(problem, config, device);
  }
  std::vector<StageCost> cost(const Problem& problem) const override {
    return inner().cost(problem);
  }
  std::vector<Check> checks(const Problem& problem) const override {
    std::vector<Check> all = inner().checks(problem);
    for (Check& check : all) {
      check.expected_uploads[0] = [this] {
        ++references;
        return std::string(4, '\0');
      };
    }
    return all;
  }

  mutable int references = 0;

 private:
  static const Op& inner() { return test_ops().at("faulty"); }
};

using Workbenches = OnEachDevice;
HONE_ON_EACH_DEVICE(Workbenches);

TEST_P(Workbenches, ComputeEachReferenceOnceAndStillJudgeByIt) {
  const CountingOp op;
  Workbench workbench(runtime(), Problem::parse(op, "n=1000"));
  const Contender right = workbench.bind(Config{{"VARIANT", "fast"}});
  const Contender wrong = workbench.bind(Config{{"VARIANT", "wrong_when_large"}});
  for (int round = 0; round < 3; ++round) {
    for (const int check : {0, 1}) {
      EXPECT_TRUE(workbench.verify(right, check).passed());
      EXPECT_EQ(workbench.verify(wrong, check).passed(), check == 0);
    }
  }
  EXPECT_EQ(op.references, 2);
}

TEST(Timing, GivesUpSoonerOnWhatIsFurtherBehind) {
  EXPECT_FALSE(is_hopeless({900}, 100));
  EXPECT_FALSE(is_hopeless({900, 104}, 100));
  EXPECT_TRUE(is_hopeless({130, 125}, 100));
  EXPECT_FALSE(is_hopeless({110, 110, 110}, 100));
  EXPECT_TRUE(is_hopeless({110, 110, 110, 110}, 100));
  EXPECT_FALSE(is_hopeless({110, 110, 103, 110}, 100));
}

TEST(Timing, RecordingAGraphDoesNotCountAgainstACandidate) {
  EXPECT_EQ(candidate_time({8800, 6100}), 6100);
  EXPECT_EQ(candidate_time({8800, 6100, 6110}), 6110);
}

}  // namespace
}  // namespace hone::test
