#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "cache/exchange.hpp"
#include "device/lru_store.hpp"
#include "system/deadline.hpp"
#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class Dispatch : public testing::Test {
 protected:
  static Problem problem(const std::string& shape) {
    return Problem::parse(test_ops().at("scale"), shape);
  }
  Runtime open() const { return {DeviceId::host(), {path}}; }

  void store(const std::string& shape, const Config& config, bool fresh = true) const {
    Provenance provenance = open().freshness().provenance(problem(shape), config);
    if (!fresh) provenance.libraries = "an older compiler";
    Cache(path).store_result(
        {result_key(problem(shape), DeviceInfo::typical("host")), config, 1, 2, provenance});
  }

  void expect_choice(const std::string& shape, Origin origin, int items,
                     const char* precision) const {
    const Choice choice = open().choose(problem(shape));
    EXPECT_EQ(choice.origin, origin) << shape;
    EXPECT_EQ(choice.config, (Config{{"ITEMS", items}, {"PRECISION", precision}})) << shape;
  }

  static bool computes_rightly(Runtime& runtime, int n) {
    std::vector<float> y(n);
    std::vector<float> state(n, 1);
    const std::vector<float> x(n, 2);
    runtime.prepare(problem("n=" + std::to_string(n)))
        ->run(std::array<Argument, 4>{y.data(), state.data(), x.data(), Argument::scalar(5.0F)},
              {});
    return y == std::vector<float>(n, 10) && state == std::vector<float>(n, 3);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "cache.db";
};

TEST_F(Dispatch, PrefersTunedThenNearestThenDefault) {
  expect_choice("n=128", Origin::fallback, 1, "high");
  store("n=128", {{"ITEMS", 4}, {"PRECISION", "low"}});
  store("n=4096", {{"ITEMS", 2}, {"PRECISION", "low"}});
  expect_choice("n=128", Origin::tuned, 4, "low");
  // A neighbour lends no precision.
  expect_choice("n=256", Origin::nearest, 4, "high");
  expect_choice("n=2048", Origin::nearest, 2, "high");
  // Nor a config that breaks a rule for the real size.
  expect_choice("n=126", Origin::nearest, 2, "high");
  expect_choice("n=127", Origin::fallback, 1, "high");
  expect_choice("n=128,layout=columns", Origin::fallback, 1, "high");
}

TEST_F(Dispatch, LabelsAStaleResultAndDropsAnInvalidOne) {
  store("n=128", {{"ITEMS", 4}, {"PRECISION", "low"}}, false);
  expect_choice("n=128", Origin::stale, 4, "high");
  store("n=128", {{"ITEMS", 64}, {"PRECISION", "low"}});
  expect_choice("n=128", Origin::fallback, 1, "high");
}

class TrimulDispatch : public Dispatch {
 protected:
  static Problem trimul(const std::string& shape) {
    return Problem::parse(find_op("trimul"), "dim=32,hidden=32," + shape);
  }

  void store_trimul(const std::vector<std::string>& shapes, const Config& changes) const {
    const DeviceInfo host = DeviceInfo::typical("host");
    Cache cache(path);
    for (const std::string& shape : shapes) {
      const Problem tuned = trimul(shape);
      const Op& op = tuned.op();
      const Config config = op.space(tuned, host).complete(changes, op.default_config(tuned, host));
      cache.store_result({result_key(tuned, host), config, 1, 2,
                          freshness_for(host, std::nullopt).provenance(tuned, config)});
    }
  }
};

TEST_F(TrimulDispatch, ANeighbourLendsNoRankOfAGemm) {
  store_trimul({"n=64"}, {{"CONTRACTION", "cublas"}, {"GEMM_ALGORITHM", 5}, {"FRONT_GROUPS", 1}});
  const Config lent = open().choose(trimul("n=96")).config;
  EXPECT_EQ(lent.at("FRONT_GROUPS"), Value(1));
  EXPECT_EQ(lent.at("GEMM_ALGORITHM"), Value(0));
}

TEST_F(TrimulDispatch, MinorFieldsHideNoNeighbour) {
  std::vector<std::string> shapes = {"n=64", "n=64,dtype=bf16,mask=u8"};
  for (int n = 1000; n < 1040; ++n) shapes.push_back(fmt::format("n={}", n));
  store_trimul(shapes, {});
  for (const char* minor : {"direction=incoming", "mask=u8,packed=yes", "workspace=6000000000"}) {
    EXPECT_EQ(open().choose(trimul(fmt::format("n=64,{}", minor))).tuned_shape,
              trimul("n=64").to_string())
        << minor;
  }
  EXPECT_EQ(open().choose(trimul("n=64,gate=after")).origin, Origin::fallback);
}

TEST_F(Dispatch, ANeighbourWithAnotherDefaultLendsOnlyIfThisOneHasNoBinary) {
  const Op& op = find_op("rwkv7.wkv");
  const auto heads = [&](int count) { return Problem(op, {{"batch", count}, {"channels", 64}}); };
  // No sibling of this architecture has shipped results.
  const Freshness frozen = freshness_for(DeviceInfo::typical("sm_100"), std::nullopt);
  const Config config = {{"THREADS", 256}, {"ROWS", 1}, {"LOADERS", 0}, {"START", "early"}};
  Cache(path).store_result(
      {result_key(heads(2), frozen.device), config, 1, 2, frozen.provenance(heads(2), config)});
  Layers layers({.cache = path});
  EXPECT_EQ(choose_config(heads(3), layers, frozen).choice.config, config);
  EXPECT_EQ(choose_config(heads(500), layers, frozen).choice.origin, Origin::fallback);

  KernelStore kernels(frozen.device, &layers);
  kernels.get_all(op.plan(heads(2), config, frozen.device).kernels());
  EXPECT_EQ(choose_config(heads(500), layers, frozen, &kernels).choice.config, config);
}

TEST_F(Dispatch, RemembersUntilRefreshed) {
  Runtime runtime = open();
  const auto first = runtime.prepare(problem("n=8"));
  store("n=8", {{"ITEMS", 4}, {"PRECISION", "low"}});
  EXPECT_EQ(runtime.prepare(problem("n=8")).get(), first.get());
  runtime.refresh();
  EXPECT_EQ(runtime.prepare(problem("n=8"))->choice().origin, Origin::tuned);
  EXPECT_EQ(runtime.prepare(problem("n=8"), {{"ITEMS", 2}})->choice().origin, Origin::pinned);
}

TEST_F(Dispatch, ForgetsLongPlansByTheirBytes) {
  Runtime runtime = open();
  const Problem first = problem("n=1");
  const Plan step = first.op().plan(first, runtime.choose(first).config, runtime.device().info());
  Plan plan;
  for (int i = 0; i < 10'000; ++i) plan.add("", step.steps().front().work);
  const auto routine = std::make_shared<Routine>(
      open_device(DeviceId::host()), first, Choice{}, plan,
      Binaries(plan.steps().size(), runtime.kernels().get(step.kernels().front())));
  const i64 fitting = i64{Prepared::kMostRememberedBytes} / routine->footprint_bytes();
  ASSERT_LT(fitting, 100);

  RoutineTable table;
  for (int round = 0; round < 2; ++round) {
    for (i64 n = 1; n <= fitting; ++n) table.insert(problem(fmt::format("n={}", n)), routine);
    EXPECT_NE(table.find(first), nullptr);
    table.insert(problem("n=1000"), routine);
    EXPECT_EQ(table.find(first), nullptr);
    EXPECT_NE(table.find(problem("n=1000")), nullptr);
    table.clear();
  }
}

TEST(LruStore, LetsGoOfTheLeastRecentlyUsed) {
  LruStore store(10);
  const auto keep = [&](i64 bytes) {
    const auto object = std::make_shared<int>();
    store.keep(object, bytes);
    return std::weak_ptr(object);
  };
  const auto used = keep(4);
  const auto unused = keep(4);
  store.touch(used.lock().get());
  const auto dropped = keep(4);
  EXPECT_TRUE(unused.expired());
  store.drop(dropped.lock().get());
  EXPECT_TRUE(dropped.expired());
  keep(6);
  EXPECT_FALSE(used.expired());
  EXPECT_FALSE(keep(11).expired());
  EXPECT_TRUE(used.expired());
}

TEST_F(Dispatch, CompilesOnceForAllSizesThreadsAndProcesses) {
  Runtime first = open();
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(16);
    for (int n = 1; n <= 16; ++n)
      threads.emplace_back([&, n] { right += computes_rightly(first, 1 + n % 5 * 40) ? 1 : 0; });
  }
  EXPECT_EQ(right, 16);

  const std::weak_ptr<const Routine> oldest = first.prepare(problem("n=1"));
  for (int n = 2; n <= 10'000; ++n) first.prepare(problem("n=" + std::to_string(n)));
  EXPECT_EQ(first.kernels().compiles(), 1);
  EXPECT_TRUE(oldest.expired());

  Runtime second = open();
  EXPECT_TRUE(computes_rightly(second, 77));
  EXPECT_EQ(second.kernels().compiles(), 0);
}

TEST_F(Dispatch, RebuildsABinaryFromAnotherCompiler) {
  open().prepare(problem("n=8"));
  Database(path, Database::Mode::write, {})
      .execute_script("UPDATE binaries SET compiler = 'older'");
  Runtime runtime = open();
  EXPECT_TRUE(computes_rightly(runtime, 8));
  EXPECT_EQ(runtime.kernels().compiles(), 1);
}

TEST_F(Dispatch, WarnsOnceAndGoesOnWithADamagedCache) {
  const std::string damaged(500, 'x');
  write_file(path, damaged);
  Runtime runtime = open();
  testing::internal::CaptureStderr();
  EXPECT_TRUE(computes_rightly(runtime, 8) && computes_rightly(runtime, 9));
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '\n'), 1) << warnings;
  EXPECT_EQ(read_file(path), damaged);
}

TEST_F(Dispatch, GoesOnWhileAnotherHoldsTheLock) {
  store("n=8", {{"ITEMS", 4}, {"PRECISION", "low"}});
  Database holder(path, Database::Mode::write, {});
  holder.execute_script("BEGIN EXCLUSIVE");
  Runtime runtime = open();
  EXPECT_TRUE(computes_rightly(runtime, 8));
}

TEST_F(Dispatch, RefusesBadOperands) {
  const auto routine = runtime_for(DeviceId::host()).prepare(problem("n=4"));
  std::vector<float> memory(16);
  float* at = memory.data();
  const auto refuses = [&](std::vector<Argument> operands, const char* reason) {
    operands.push_back(Argument::scalar(1.0F));
    return fails_with([&] { routine->run(operands, {}); }, ErrorKind::invalid_argument, {reason});
  };
  EXPECT_TRUE(refuses({at, at + 4}, "takes 4 operands"));
  EXPECT_TRUE(refuses({at, at + 4, nullptr}, "x is null"));
  EXPECT_TRUE(refuses({at, at + 4, at + 9}, "x must be aligned to 8 bytes"));
  EXPECT_TRUE(refuses({at, at + 3, at + 8}, "must not overlap state"));
  EXPECT_TRUE(refuses({at, at + 4, Argument::scalar(i64{4096})}, "x is not in the CPU's memory"));
}

TEST_F(Dispatch, LooksInItsOwnCacheThenASitesThenWhatIsShipped) {
  const auto config = [](int items) { return Config{{"ITEMS", items}, {"PRECISION", "low"}}; };
  for (const char* shape : {"n=8", "n=16", "n=32"}) store(shape, config(1));
  const std::unique_ptr<Op> op = make_scale_op();
  op->ship_results(export_results(Cache(path).results()));
  const std::filesystem::path site = path = folder.path() / "site.db";
  for (const char* shape : {"n=8", "n=16"}) store(shape, config(2));
  path = folder.path() / "own.db";
  store("n=8", config(4));
  store("n=16", config(4), false);

  const std::string before = read_file(site);
  Runtime runtime(DeviceId::host(), {path, {site}});
  for (const auto& [shape, items, source] :
       {std::tuple("n=8", 4, path.string()), {"n=16", 2, site}, {"n=32", 1, "shipped"}}) {
    const Choice choice = runtime.prepare(Problem::parse(*op, shape))->choice();
    EXPECT_EQ(std::tuple(choice.origin, choice.config, choice.source),
              std::tuple(Origin::tuned, config(items), source));
  }
  EXPECT_EQ(read_file(site), before);
}

TEST_F(Dispatch, FrozenItNeitherCompilesNorWrites) {
  const LayerOptions frozen{.cache = path, .frozen = true, .records_misses = true};
  EXPECT_TRUE(fails_with([&] { Runtime(DeviceId::host(), frozen).prepare(problem("n=8")); },
                         ErrorKind::unavailable, {"frozen", "hone compile", "n=8"}));
  EXPECT_FALSE(std::filesystem::exists(path));
  open().prepare(problem("n=8"));
  const std::string before = read_file(path);
  Runtime runtime(DeviceId::host(), frozen);
  EXPECT_TRUE(computes_rightly(runtime, 9));
  flush_misses();
  EXPECT_EQ(read_file(path), before);
}

TEST_F(Dispatch, CountsTheCallsOfMissesUntilTheyAreTuned) {
  store("n=8", {{"ITEMS", 4}, {"PRECISION", "low"}});
  Runtime runtime(DeviceId::host(), {.cache = path, .records_misses = true});
  for (const int n : {8, 9, 10, 10, 10, 9}) EXPECT_TRUE(computes_rightly(runtime, n));
  flush_misses();
  const std::vector<Miss> misses = Cache(path).misses();
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(std::pair(misses[0].key.shape, misses[0].calls),
            std::pair(problem("n=10").to_string(), i64{3}));
  store("n=10", {{"ITEMS", 2}, {"PRECISION", "low"}});
  EXPECT_EQ(Cache(path).misses().size(), 1);
}

TEST_F(Dispatch, ForkAndExitFinishRightAfterAMissAndDuringAWrite) {
  const auto child_finishes = [&](int n) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      Runtime runtime(DeviceId::host(), {.cache = path, .records_misses = true});
      std::exit(computes_rightly(runtime, n) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  };
  Runtime runtime(DeviceId::host(), {.cache = path, .records_misses = true});
  EXPECT_TRUE(computes_rightly(runtime, 8) && child_finishes(9));
  flush_misses();
  ASSERT_EQ(Cache(path).misses().size(), 2);
  EXPECT_EQ(Cache(path).misses().at(0).calls, 1) << "the child wrote its parent's count too";

  // Both writers are now held up by a lock.
  Database holder(path, Database::Mode::write, {});
  holder.execute_script("BEGIN IMMEDIATE");
  EXPECT_TRUE(computes_rightly(runtime, 8));
  const std::jthread writing(flush_misses);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(child_finishes(10));
}

TEST_F(Dispatch, GoesOnWithACacheThatCannotBeMadeOrIsFull) {
  path = "/proc/nowhere/cache.db";
  Runtime nowhere = open();
  EXPECT_TRUE(computes_rightly(nowhere, 8));

  // Padded past any file that the compiler makes, the cache is the only one that cannot grow.
  path = folder.path() / "full.db";
  Cache(path).store_binary({"padding", "", {std::string(4 << 20, 'x')}});
  const std::string before = read_file(path);
  EXPECT_EXIT(
      {
        std::signal(SIGXFSZ, SIG_IGN);
        rlimit limit{};
        limit.rlim_cur = limit.rlim_max = before.size();
        setrlimit(RLIMIT_FSIZE, &limit);
        Runtime full = open();
        _exit(computes_rightly(full, 8) ? 0 : 1);
      },
      testing::ExitedWithCode(0), "Going on without it");
  EXPECT_EQ(Cache(path).binary("padding", {})->image.size(), 4 << 20);
}

TEST_F(Dispatch, FindsTheNearestOfAHundredThousandQuickly) {
  const Config config = {{"ITEMS", 1}, {"PRECISION", "low"}};
  Result result{result_key(problem("n=1"), DeviceInfo::typical("host")), config, 1, 2,
                open().freshness().provenance(problem("n=1"), config)};
  Cache cache(path);
  cache.transaction([&] {
    for (int i = 0; i < 100'000; ++i) {
      result.key.shape =
          fmt::format("n={},m={},density=0.12,layout=rows", 8 + 8 * (i % 400), 8 + 8 * (i / 400));
      cache.store_result(result);
    }
  });
  Runtime runtime = open();
  const std::clock_t start = std::clock();
  EXPECT_EQ(runtime.choose(problem("n=1001,m=703")).tuned_shape,
            problem("n=1000,m=704").to_string());
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 20);
}

TEST(Devices, AMissingGpuIsNeverReplacedByTheHost) {
  const ErrorKind kind = has_gpu() ? ErrorKind::invalid_argument : ErrorKind::unavailable;
  EXPECT_TRUE(fails_with([] { open_device(DeviceId::cuda(999)); }, kind));
}

}  // namespace
}  // namespace hone::test
