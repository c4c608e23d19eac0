#include <fmt/format.h>

#include <cmath>

#include "cache/exchange.hpp"
#include "core/config.hpp"
#include "runtime/range_lookup.hpp"
#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/range/portfolio.hpp"
#include "tuner/range/range_tuner.hpp"
#include "tuner/range/sampling.hpp"

namespace hone::test {
namespace {

ShapeRange scale_range(const std::string& shape) {
  return {test_ops().at("scale"), parse_assignments(shape)};
}

Problem scaled(const std::string& shape) { return Problem::parse(test_ops().at("scale"), shape); }

TEST(ShapeRanges, HoldWhatFollowsTheirSizes) {
  const ShapeRange following = scale_range("N=8..64");
  EXPECT_EQ(following.to_string(), "n=8..64,density=0.12,layout=rows");
  for (const char* inside : {"n=8", "n=64", "n=33,m=33"})
    EXPECT_TRUE(following.contains(scaled(inside))) << inside;
  for (const char* outside : {"n=7", "n=65", "n=33,m=34", "n=33,layout=columns"})
    EXPECT_FALSE(following.contains(scaled(outside))) << outside;

  EXPECT_EQ(scale_range("m=8..64,n=m").at({{"m", 9}}), scaled("n=9,m=9"));
  EXPECT_TRUE(scale_range("n=8..64,m=1..2").contains(scaled("n=33,m=2")));
  for (const char* shape : {"n=8..64", "m=8..64,n=m", "n=8..64,m=1..2", "n=8..64,m=5"})
    EXPECT_EQ(scale_range(scale_range(shape).to_string()).to_string(),
              scale_range(shape).to_string());
}

TEST(ShapeRanges, NameWhatIsWrong) {
  for (const auto& [shape, said] : {std::pair("n=64..8", "lesser first"),
                                    {"n=8..", "LOW..HIGH"},
                                    {"n=1.5..3", "two integers"},
                                    {"n=0..8", "from 1 to"},
                                    {"n=8", "a size that varies"},
                                    {"nn=1..8", "no field"},
                                    {"m=1..8", "needs n"},
                                    {"n=8,density=0..1", "not a size"},
                                    {"n=1..8,N=4", "twice"},
                                    {"n=1..8,m=k", "must be an integer"}}) {
    EXPECT_TRUE(
        fails_with([given = shape] { scale_range(given); }, ErrorKind::invalid_argument, {said}));
  }
  EXPECT_TRUE(
      fails_with([] { ShapeRange(find_op("trimul"), parse_assignments("n=8,dim=64..128")); },
                 ErrorKind::invalid_argument, {"compiled into"}));
}

/// Made-up configs: each is at its best around one size, and the default is 30% behind everywhere.
class Landscape {
 public:
  Landscape(const ShapeRange& range, std::mt19937& random) : range_(range), random_(random) {
    for (int config = 0; config < 12; ++config) sweet_spots_.push_back(anywhere());
  }

  Config anywhere() {
    Config sizes;
    for (const ShapeRange::Axis& axis : range_.axes()) {
      std::uniform_real_distribution<double> octaves(std::log2(axis.low), std::log2(axis.high));
      sizes[axis.field] = i64{std::llround(std::exp2(octaves(random_)))};
    }
    return sizes;
  }

  RangeSample at(const Config& sizes, double noise) {
    RangeSample sample{sizes, {130}};
    for (const Config& spot : sweet_spots_) {
      const double jitter = std::uniform_real_distribution<double>(-noise, noise)(random_);
      sample.times_us.emplace_back(100 * (1 + 0.08 * octaves_between(sizes, spot)) * (1 + jitter));
    }
    return sample;
  }

 private:
  const ShapeRange& range_;
  std::mt19937& random_;
  std::vector<Config> sweet_spots_;
};

TEST(RangeSampling, AFewConfigsAreNearTheBestAtRandomSizes) {
  for (int seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    const ShapeRange shapes = scale_range(seed % 3 == 2 ? "n=64..2048,m=64..2048" : "n=64..4096");
    Landscape landscape(shapes, random);
    Sampling sampling(shapes, DeviceInfo::typical("host"));
    std::vector<RangeSample> samples;
    std::set<Config> seen;
    const auto measure = [&](const Config& sizes) {
      EXPECT_TRUE(shapes.contains(shapes.at(sizes)) && seen.insert(sizes).second)
          << to_string(sizes);
      samples.push_back(landscape.at(sizes, 0.003));
    };
    for (const Config& sizes : sampling.landmarks()) measure(sizes);
    while (samples.size() < 40) {
      const auto sizes = sampling.next(restricted_to(choose_portfolio(samples), samples));
      if (!sizes) break;
      measure(*sizes);
    }
    const std::vector<std::size_t> portfolio = choose_portfolio(samples);
    EXPECT_LE(portfolio.size(), 1 + kMostInPortfolio);
    const Range range{.samples = restricted_to(portfolio, samples)};
    double loss = 0;
    for (int probe = 0; probe < 50; ++probe) {
      const RangeSample truth = landscape.at(landscape.anywhere(), 0);
      const std::size_t picked = portfolio[ranking_at(sample_for(range, truth.sizes)).front()];
      loss += std::log(*truth.times_us[picked] / *truth.times_us[ranking_at(truth).front()]) / 50;
    }
    EXPECT_LT(loss, 0.015) << seed;
  }
}

TEST(RangeSampling, ClosesInOnWhereTheWinnerChanges) {
  for (const i64 change : {70, 333, 1024, 4000}) {
    Sampling sampling(scale_range("n=64..4096"), DeviceInfo::typical("host"));
    Range range;
    const auto measure = [&](const Config& sizes) {
      range.samples.push_back({sizes, {10, integer(sizes, "n") < change ? 11 : 9}});
    };
    for (const Config& sizes : sampling.landmarks()) measure(sizes);
    while (const auto sizes = sampling.next(range.samples)) measure(*sizes);
    EXPECT_LT(range.samples.size(), 48);
    EXPECT_EQ(ranking_at(sample_for(range, {{"n", change * 96 / 100}})).front(), 0) << change;
    EXPECT_EQ(ranking_at(sample_for(range, {{"n", change * 104 / 100}})).front(), 1) << change;
  }
}

class StoredRange : public testing::Test {
 protected:
  static Config items(int count, const char* precision = "high") {
    return {{"ITEMS", count}, {"PRECISION", precision}};
  }

  /// ITEMS must divide n. 4 wins where it can up to 500, and the default wins at the top.
  static Range sample_range(const DeviceInfo& device) {
    Range range{{"scale", device.key(), scale_range("n=100..1000").to_string()}};
    const Problem home = scaled("n=400");
    for (const Config& config : {items(1), items(2), items(4, "low")})
      range.members.push_back(
          {config, home.to_string(), freshness_for(device, std::nullopt).provenance(home, config)});
    range.samples = {{{{"n", 100}}, {3, 2, 1}},
                     {{{"n", 201}}, {3, {}, {}}},
                     {{{"n", 220}}, {3, 2, 1}},
                     {{{"n", 600}}, {3, 1, 2}},
                     {{{"n", 1000}}, {1, 2, 3}}};
    range.tuned_at = "2026-01-01T00:00:00Z";
    return range;
  }

  void expect_choice(const DeviceInfo& device, int n, Origin origin, int count) const {
    Layers layers({.cache = path});
    const Choice choice =
        choose_config(scaled(fmt::format("n={}", n)), layers, freshness_for(device, std::nullopt))
            .choice;
    EXPECT_EQ(to_string(choice.origin), to_string(origin)) << n;
    EXPECT_EQ(choice.config, items(count)) << n;
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "cache.db";
  DeviceInfo gpu = DeviceInfo::typical("sm_80");
};

TEST_F(StoredRange, GivesTheFastestValidConfigOfTheNearestSample) {
  Cache(path).store_range(sample_range(gpu));
  expect_choice(gpu, 104, Origin::range, 4);
  expect_choice(gpu, 102, Origin::range, 2);
  expect_choice(gpu, 101, Origin::range, 1);
  // Not that of 201, at which it could not be timed.
  expect_choice(gpu, 200, Origin::range, 4);
  expect_choice(gpu, 640, Origin::range, 2);
  expect_choice(gpu, 996, Origin::range, 1);
  expect_choice(gpu, 96, Origin::nearest, 4);

  DeviceInfo sibling = gpu;
  sibling.sm_count = 56;
  expect_choice(sibling, 102, Origin::sibling, 2);

  const Problem exact = scaled("n=104");
  Cache(path).store_result({result_key(exact, gpu), items(2), 1, 2,
                            freshness_for(gpu, std::nullopt).provenance(exact, items(2))});
  expect_choice(gpu, 104, Origin::tuned, 2);
  expect_choice(gpu, 108, Origin::range, 4);
}

TEST_F(StoredRange, KeepsTheDefaultFarFromASampleThatHasAnother) {
  gpu = DeviceInfo::typical("sm_90a");
  const Op& op = find_op("qr");
  const Freshness freshness = freshness_for(gpu, std::nullopt);
  const Problem home = Problem::parse(op, "n=1024");
  Config winner = op.default_config(home, gpu);
  Range range{{op.key(), gpu.key(), ShapeRange(op, parse_assignments("n=64..1024")).to_string()},
              {{winner, home.to_string(), freshness.provenance(home, winner)}},
              {{{{"n", 64}}, {1, 1}}, {{{"n", 1024}}, {2, 1}}}};
  winner["CLUSTER"] = 2;
  winner["HELD"] = 3;
  range.members.push_back({winner, home.to_string(), freshness.provenance(home, winner)});
  Cache(path).store_range(range);
  Layers layers({.cache = path});
  const Problem near = Problem::parse(op, "n=768"), far = Problem::parse(op, "n=384");
  ASSERT_NE(op.default_config(near, gpu), op.default_config(home, gpu));
  EXPECT_EQ(choose_config(near, layers, freshness).choice.config, winner);
  const Choice choice = choose_config(far, layers, freshness).choice;
  EXPECT_EQ(choice.origin, Origin::range);
  EXPECT_EQ(choice.config, op.default_config(far, gpu));
}

TEST_F(StoredRange, OnlyLendsOnceItIsStale) {
  Range range = sample_range(gpu);
  range.members.back().provenance.sources = "older";
  Cache(path).store_range(range);
  expect_choice(gpu, 104, Origin::nearest, 4);
}

TEST_F(StoredRange, LendsTheDefaultOfItsNearestSampleWhereThatWon) {
  const Op& op = find_op("rwkv7.wkv");
  const Problem home = Problem::parse(op, "tokens=64,channels=128");
  const Problem outside = Problem::parse(op, "batch=2,tokens=1,channels=128");
  ASSERT_NE(op.default_config(home, gpu), op.default_config(outside, gpu));
  const ShapeRange shapes(op, parse_assignments("tokens=1..64,channels=128"));
  Cache(path).store_range({{op.key(), gpu.key(), shapes.to_string()},
                           {{op.default_config(home, gpu), home.to_string()}},
                           {{{{"tokens", 1}}, {1}}, {{{"tokens", 64}}, {2}}}});
  Layers layers({.cache = path});
  const Choice choice = choose_config(outside, layers, freshness_for(gpu, std::nullopt)).choice;
  EXPECT_EQ(choice.origin, Origin::nearest);
  EXPECT_EQ(choice.config, op.default_config(outside, gpu));
}

TEST_F(StoredRange, ServesFromAnOpsShippedResults) {
  const std::unique_ptr<Op> op = make_scale_op();
  op->ship_results(export_results({}, {sample_range(gpu)}));
  Layers layers({.cache = path});
  const Choice choice =
      choose_config({*op, {{"n", 640}}}, layers, freshness_for(gpu, std::nullopt)).choice;
  EXPECT_EQ(choice.origin, Origin::range);
  EXPECT_EQ(choice.source, "shipped");
}

TEST_F(StoredRange, MergesAlikeInEveryOrder) {
  std::vector<Range> ranges(3, sample_range(gpu));
  ranges[1].tuned_at = "2026-02-01T00:00:00Z";
  ranges[2].tuned_at = "2026-03-01T00:00:00Z";
  ranges[2].members[1].provenance.sources = "older";
  std::array order = {0, 1, 2};
  do {
    Cache cache(folder.path() / fmt::format("{}{}.db", order[0], order[1]));
    for (const int at : order)
      merge_ranges(cache, {ranges[at]},
                   [](const Result& each) { return each.provenance.sources == "older" ? 0 : 1; });
    EXPECT_EQ(export_results({}, cache.ranges()), export_results({}, {ranges[1]}));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_F(StoredRange, ADamagedExportIsRefusedOrStillSafeToDispatch) {
  const std::string whole = export_results({}, {sample_range(gpu)});
  std::mt19937 random(0);
  int refused = 0;
  for (int round = 0; round < 200; ++round) {
    std::string damaged = whole;
    damaged.replace(random() % whole.size(), random() % 6,
                    std::array{"", "0", "-", "null", "[]", "\"", "."}[random() % 7]);
    const std::unique_ptr<Op> op = make_scale_op();
    op->ship_results(damaged);
    try {
      Layers layers({.cache = path});
      const Problem problem(*op, {{"n", 102}});
      const Choice choice = choose_config(problem, layers, freshness_for(gpu, std::nullopt)).choice;
      EXPECT_TRUE(op->space(problem, gpu).contains(choice.config)) << damaged;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("the results shipped with scale"), std::string::npos)
          << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

class RangeTuner : public OnEachDevice {
 protected:
  TemporaryFolder folder;
  TuneSetup setup{.worker = own_binary(), .is_busy = [] { return false; }};
  TuneOptions options{.device = id(),
                      .cache = folder.path() / "cache.db",
                      .budget = Seconds(2),
                      .timeout = Seconds(60)};
  ShapeRange shapes = scale_range("n=100..400");
};

HONE_ON_EACH_DEVICE(RangeTuner);

TEST_P(RangeTuner, SettlesTheMissesWithinAndKeepsToSafePrecisions) {
  Cache cache(options.cache);
  const auto miss = [&](const char* shape) {
    return Miss{result_key(scaled(shape), device().info()), "", 5};
  };
  cache.add_misses({miss("n=123"), miss("n=401")});
  const Range range = tune_shape_range(shapes, options, setup).range;
  for (const int n : {100, 123, 400})
    EXPECT_EQ(sample_for(range, {{"n", n}}).sizes, (Config{{"n", n}}));
  for (const Range::Member& member : range.members)
    EXPECT_EQ(text(member.config, "PRECISION"), "high");
  ASSERT_EQ(cache.misses().size(), 1);
  EXPECT_EQ(cache.misses().front().key, miss("n=401").key);
  EXPECT_TRUE(cache.results().empty());

  Runtime later(id(), {options.cache});
  for (int n = 100; n <= 400; n += 7)
    EXPECT_EQ(later.prepare(scaled(fmt::format("n={}", n)))->choice().origin, Origin::range);
  EXPECT_EQ(later.kernels().compiles(), 0);
}

TEST_P(RangeTuner, TakesInTheWinnersOfSingleShapes) {
  const Problem known = scaled("n=124");
  const Config config = {{"ITEMS", 4}, {"PRECISION", "high"}};
  Runtime runtime(id(), {options.cache});
  Cache(options.cache)
      .store_result({result_key(known, device().info()), config, 1, 2,
                     runtime.freshness().provenance(known, config)});
  options.budget = Seconds(0.01);
  const Range range = tune_shape_range(shapes, options, setup).range;
  EXPECT_EQ(sample_for(range, {{"n", 124}}).sizes, (Config{{"n", 124}}));
}

TEST_P(RangeTuner, KeepsAValueThatHasAnEffectOnlyAtSomeSizes) {
  const ShapeRange uneven(test_ops().at("uneven"), parse_assignments("n=100..400"));
  options.budget = Seconds(20);
  const Range range = tune_shape_range(uneven, options, setup).range;
  ASSERT_EQ(range.members.size(), 2);
  EXPECT_EQ(text(range.members.back().config, "VARIANT"), "fast");
}

TEST_P(RangeTuner, StoresNothingWhenItIsDisturbedOrInterrupted) {
  setup.is_busy = [] { return true; };
  EXPECT_TRUE(
      fails_with([&] { tune_shape_range(shapes, options, setup); }, ErrorKind::tuning, {"busy"}));
  options.progress = [](const TuneProgress&) { return false; };
  EXPECT_TRUE(fails_with([&] { tune_shape_range(shapes, options, setup); }, ErrorKind::interrupted,
                         {"range"}));
  EXPECT_TRUE(Cache(options.cache).ranges().empty());
}

}  // namespace
}  // namespace hone::test
