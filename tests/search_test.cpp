#include "tuner/search.hpp"

#include <cmath>

#include "core/config.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/timing.hpp"

namespace hone::test {
namespace {

Space grid_space(int parameters, int values) {
  Space space;
  for (int p = 0; p < parameters; ++p) {
    Parameter& parameter =
        space.parameters.emplace_back(Parameter{"P" + std::to_string(p), "stage"});
    for (int value = 0; value < values; ++value) parameter.values.emplace_back(value);
  }
  return space;
}

Config origin_of(const Space& space) {
  Config config;
  for (const Parameter& parameter : space.parameters) config[parameter.name] = 0;
  return config;
}

TEST(Search, ProposesEachValidConfigOfItsStageOnce) {
  Space space = grid_space(4, 4);
  space.parameters[3].stage = "another";
  space.constraints = {
      {"", [](const Config& c) { return integer(c, "P0") + integer(c, "P1") <= 3; }}};
  StageSearch search(space, "stage", origin_of(space), 1);
  std::set<Config> seen = {origin_of(space)};
  while (const std::optional<Config> config = search.propose()) {
    ASSERT_TRUE(space.contains(*config) && integer(*config, "P3") == 0 &&
                seen.insert(*config).second);
    search.report(*config, 1);
  }
  EXPECT_EQ(seen.size(), 10 * 4);
}

TEST(Search, DescendsInASpaceTooLargeToListAndThenStops) {
  const Space space = grid_space(12, 10);
  const auto cost = [](const Config& config) {
    double total = 1;
    for (const auto& entry : config) total += std::abs(integer(config, entry.first) - 2);
    return total;
  };
  StageSearch search(space, "stage", origin_of(space), cost(origin_of(space)));
  double best = INFINITY;
  for (int trial = 0; !search.stalled(); ++trial) {
    ASSERT_LT(trial, 1000);
    const Config config = search.propose().value();
    search.report(config, cost(config));
    best = std::min(best, cost(config));
  }
  EXPECT_EQ(best, 1);
}

/// How often each contender wins, on a clock with 2% noise and spikes that slows down by a third.
std::vector<int> wins_on_a_bad_clock(const std::vector<double>& true_times) {
  std::vector<int> wins(true_times.size());
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::normal_distribution<double> noise(1, 0.02);
    double drift = 1;
    const auto sample = [&](int contender) {
      drift += 0.001;
      return true_times[contender] * drift * noise(random) * (random() % 20 == 0 ? 3 : 1);
    };
    ++wins[pick_winner(race(static_cast<int>(true_times.size()), sample, Seconds(60)))];
  }
  return wins;
}

TEST(Race, FindsARealGainThroughNoiseAndDrift) {
  EXPECT_EQ(wins_on_a_bad_clock({100, 103, 96})[2], 100);
}

TEST(Race, KeepsTheIncumbentUnlessItIsClearlyBeaten) {
  EXPECT_GE(wins_on_a_bad_clock({100, 100, 100})[0], 90);
  EXPECT_EQ(wins_on_a_bad_clock({100, 101, 102})[0], 100);
}

}  // namespace
}  // namespace hone::test
