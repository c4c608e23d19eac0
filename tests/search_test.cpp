#include "tuner/search/search.hpp"
#include "tuner/search/variations.hpp"

#include <cmath>

#include <deque>

#include "core/config.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/stopping_rule.hpp"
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

/// The least cost that it found.
double run_search(const Space& space, int evaluations, std::size_t ahead,
                  const std::function<Outcome(const Config&)>& measure) {
  const Domain domain = Domain::of_stage(space, "stage", origin_of(space));
  const std::unique_ptr<Search> search = make_search(Strategy::guided, domain, 1);
  std::deque<Point> pending = {Point(domain.axes.size())};
  search->adopt(pending.front());
  double best = INFINITY;
  for (int done = 0; done < evaluations; ++done, pending.pop_front()) {
    const Outcome outcome = measure(domain.config_at(pending.front()));
    search->report(pending.front(), outcome);
    best = std::min(best, outcome.time);
    while (pending.size() <= ahead) pending.push_back(search->propose().value());
  }
  return best;
}

double bowl(const Config& config) {
  double total = 1;
  for (const auto& entry : config) total += std::pow(integer(config, entry.first) - 3, 2) / 100;
  return total;
}

TEST(Search, EachStrategyProposesEveryValidConfigOfItsStageOnce) {
  Space space = grid_space(5, 4);
  space.parameters[3].stage = "another";
  space.parameters[4].matters = [](const Config& c) { return integer(c, "P2") == 0; };
  space.constraints = {
      {"", [](const Config& c) { return integer(c, "P0") + integer(c, "P1") <= 3; }}};
  const Domain domain = Domain::of_stage(space, "stage", origin_of(space));
  for (const Strategy strategy : {Strategy::guided, Strategy::random, Strategy::exhaustive}) {
    const std::unique_ptr<Search> search = make_search(strategy, domain, 0);
    std::set<Config> seen;
    while (const std::optional<Point> point = search->propose()) {
      const Config config = domain.config_at(*point, origin_of(space));
      ASSERT_TRUE(space.contains(config) && integer(config, "P3") == 0 &&
                  seen.insert(config).second);
      search->report(*point, {seen.size() % 3 == 0 ? INFINITY : bowl(config)});
    }
    EXPECT_EQ(seen.size(), 10 * (4 + 3));
  }
}

// The best of as many random points costs about 1.4.
TEST(Search, DescendsInASpaceOfTenToTheTwelveEvenWithProposalsTakenAhead) {
  for (const std::size_t ahead : {1, 15})
    EXPECT_LT(run_search(grid_space(12, 10), 200, ahead,
                         [](const Config& c) { return Outcome{bowl(c)}; }),
              1.05);
}

TEST(Search, WalksWhereBlindDrawsFindNothingValid) {
  Space space = grid_space(12, 10);
  space.constraints = {{"", [](const Config& c) {
                          return std::count_if(c.begin(), c.end(), [](const auto& entry) {
                                   return entry.second != Value(0);
                                 }) <= 3;
                        }}};
  EXPECT_LT(run_search(space, 30, 1, [](const Config& c) { return Outcome{bowl(c)}; }),
            bowl(origin_of(space)) - 0.2);
}

TEST(Search, DoesNotKeepDrawingWhereManyPointsMeanTheSame) {
  Space space = grid_space(7, 8);
  for (Parameter& parameter : std::span(space.parameters).subspan(3))
    parameter.matters = [](const Config&) { return false; };
  int checked = 0;
  space.constraints = {{"", [&](const Config&) { return ++checked > 0; }}};
  EXPECT_EQ(run_search(space, 60, 15, [](const Config& c) { return Outcome{bowl(c)}; }),
            bowl({{"A", 0}, {"B", 0}, {"C", 0}, {"D", 0}}));
  EXPECT_LT(checked, 20'000);
}

TEST(Search, PrefersWhatIsQuickToCompile) {
  int slow = 0;
  run_search(grid_space(6, 6), 60, 1, [&](Config config) {
    const bool is_slow = integer(config, "P0") >= 3;
    slow += is_slow ? 1 : 0;
    config.erase("P0");
    return Outcome{bowl(config), is_slow ? 10 : 0.1};
  });
  EXPECT_LT(slow, 15);
}

TEST(Search, StopsEarlyAtTheRooflineButNotFarUnderIt) {
  for (const auto& [roofline_us, stops] : {std::pair(99.0, true), {50.0, false}, {200.0, false}}) {
    StoppingRule rule(Seconds(100), true, roofline_us, 100);
    for (int trial = 0; trial < 20; ++trial) rule.note(101, Seconds(0));
    EXPECT_EQ(rule.says_stop(), stops) << roofline_us;
  }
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

TEST(Race, OneDisturbedSampleCostsNoLargeGain) {
  int samples = 0;
  const auto sample = [&](int contender) {
    return contender == 0 ? 100 : ++samples == 2 ? 500 : 95;
  };
  const RaceTimes times = race(2, sample, Seconds(0));
  EXPECT_EQ(pick_winner(times), 1);
  EXPECT_LT(times.front().size(), 10);
}

TEST(Race, ALeadThatIsNeverProvenEndsSoon) {
  int samples = 0;
  const auto sample = [&](int contender) {
    return contender == 0 ? 100 : ++samples % 3 == 1 ? 110 : 90;
  };
  const RaceTimes times = race(2, sample, Seconds(0));
  EXPECT_EQ(pick_winner(times), 0);
  EXPECT_EQ(times.front().size(), kMostLateRounds);
}

TEST(Race, FindsARealGainThroughNoiseAndDrift) {
  EXPECT_EQ(wins_on_a_bad_clock({100, 103, 96})[2], 100);
}

TEST(Race, KeepsTheIncumbentUnlessItIsClearlyBeaten) {
  EXPECT_GE(wins_on_a_bad_clock({100, 100, 100})[0], 90);
  EXPECT_EQ(wins_on_a_bad_clock({100, 101, 102})[0], 100);
}

TEST(Search, VariationsChangeOneParameterEachInTurn) {
  const Domain domain{{{"A", "", "", {1, 2, 3, 4, 5}}, {"B", "", "", {1, 2}}}, {}};
  EXPECT_EQ(variations_of(domain, {2, 1}),
            (std::vector<Point>{{3, 1}, {1, 1}, {2, 0}, {0, 1}, {2, 0}, {4, 1}}));
}

TEST(Search, OpensWithTwoChangesWhereOneBreaksAConstraint) {
  const Domain domain{grid_space(2, 3).parameters,
                      [](Point& point) { return point[0] == point[1]; }};
  EXPECT_EQ(opening_points(domain, {}, {1, 1}, 5), (std::vector<Point>{{2, 2}, {0, 0}}));
  const Config hint = {{"P0", 0}, {"P1", 0}};
  EXPECT_EQ(opening_points(domain, {hint}, {1, 1}, 0), (std::vector<Point>{{0, 0}}));
}

}  // namespace
}  // namespace hone::test
