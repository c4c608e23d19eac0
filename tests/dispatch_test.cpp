#include <thread>

#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class Dispatch : public testing::Test {
 protected:
  static Problem problem(const std::string& shape) {
    return Problem::parse(test_ops().at("scale"), shape);
  }
  Runtime open() const { return {DeviceId::host(), path}; }

  void store(const std::string& shape, const Config& config, bool fresh = true) const {
    Provenance provenance = open().provenance(problem(shape), config);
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

TEST_F(Dispatch, RemembersUntilRefreshed) {
  Runtime runtime = open();
  const auto first = runtime.prepare(problem("n=8"));
  store("n=8", {{"ITEMS", 4}, {"PRECISION", "low"}});
  EXPECT_EQ(runtime.prepare(problem("n=8")).get(), first.get());
  runtime.refresh();
  EXPECT_EQ(runtime.prepare(problem("n=8"))->choice().origin, Origin::tuned);
  EXPECT_EQ(runtime.prepare(problem("n=8"), {{"ITEMS", 2}})->choice().origin, Origin::pinned);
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
  Database(path, false, {}).execute_script("UPDATE binaries SET compiler = 'older'");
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
  Database holder(path, false, {});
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

TEST(Devices, AMissingGpuIsNeverReplacedByTheHost) {
  const ErrorKind kind = has_gpu() ? ErrorKind::invalid_argument : ErrorKind::unavailable;
  EXPECT_TRUE(fails_with([] { open_device(DeviceId::cuda(999)); }, kind));
}

}  // namespace
}  // namespace hone::test
