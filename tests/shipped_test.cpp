#include "cache/exchange.hpp"
#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

TEST(Shipped, EveryConfigIsValidAndEverySuiteIsCovered) {
  for (const auto& op : builtin_ops().all()) {
    ASSERT_NE(op->shipped_results(), "") << op->name();
    std::set<std::string> shapes;
    std::vector<Range> ranges;
    std::vector<Result> results = parse_results(op->shipped_results(), op->name(), &ranges);
    for (const Result& result : results) shapes.insert(result.key.shape);
    for (const Range& range : ranges) {
      for (std::size_t member = 0; member < range.members.size(); ++member)
        results.push_back(range.result_of(member));
    }
    for (const Result& result : results) {
      const Problem problem = Problem::parse(*op, result.key.shape);
      const Space space = op->space(problem, DeviceInfo::from_key(result.key.device).value());
      EXPECT_EQ(space.violation(result.config), std::nullopt)
          << op->name() << " " << result.key.shape;
    }
    for (const Suite& suite : op->suites()) {
      for (const Problem& problem :
           suite.name == "small" ? std::vector<Problem>() : op->suite(suite.name))
        EXPECT_TRUE(shapes.contains(problem.to_string()))
            << op->name() << " " << problem.to_string();
    }
  }
}

}  // namespace
}  // namespace hone::test
