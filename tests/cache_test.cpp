#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class CacheFile : public testing::Test {
 protected:
  void run_sql(const char* sql) const { Database(path, true, {}).execute_script(sql); }

  void expect_refused_and_untouched(const char* reason) const {
    const std::string before = read_file(path);
    EXPECT_TRUE(fails_with([&] { Cache(path).results(); }, ErrorKind::cache, {path, reason}));
    EXPECT_TRUE(fails_with([&] { Cache(path).store_result(sample); }, ErrorKind::cache, {reason}));
    EXPECT_EQ(read_file(path), before);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "cache.db";
  Result sample{{"op'); DROP TABLE results; --", "GPU \"é\"", "n=1"},
                {{"A", 1}, {"B", "x'y"}},
                1.5,
                2.5,
                {"s", "l"}};
};

TEST_F(CacheFile, ReadingCreatesNothing) {
  EXPECT_TRUE(Cache(path).results().empty());
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(CacheFile, KeepsResultsAndTrialsAsGiven) {
  path = folder.path() / "new/folders/cache.db";
  {
    Cache cache(path);
    sample.run = cache.start_run(sample.key);
    cache.store_trial(sample.run, 0, {.config = sample.config, .time_us = 3});
    cache.store_trial(sample.run, 1, {.config = {}, .time_us = 4});
    cache.store_trial(sample.run, 1,
                      {.config = {}, .status = TrialStatus::crashed, .message = "it's\nbad"});
    cache.store_result(sample);
  }
  Cache cache(path);
  const Result found = cache.result(sample.key).value();
  EXPECT_EQ(found.config, sample.config);
  EXPECT_EQ(found.default_time_us, 2.5);
  EXPECT_EQ(found.provenance, sample.provenance);
  EXPECT_EQ(cache.results(sample.key.op, sample.key.device).size(), 1);
  EXPECT_TRUE(cache.results(sample.key.op, "another").empty());

  const std::vector<Trial> trials = cache.trials(found.run);
  ASSERT_EQ(trials.size(), 2);
  EXPECT_EQ(trials[0].time_us, 3);
  EXPECT_EQ(trials[1].status, TrialStatus::crashed);
  EXPECT_EQ(trials[1].time_us, std::nullopt);
  EXPECT_EQ(trials[1].message, "it's\nbad");
}

TEST_F(CacheFile, DropsABinaryThatFailsItsChecksum) {
  const std::string image("a\0b\xff", 4);
  Cache(path).store_binary("key", {image, {.registers = 40}}, "compiler");
  EXPECT_EQ(Cache(path).binary("key").value().binary.image, image);
  EXPECT_EQ(Cache(path).binary("key").value().binary.resources.registers, 40);
  run_sql("UPDATE binaries SET image = substr(image, 1, 3)");
  EXPECT_FALSE(Cache(path).binary("key"));
}

TEST_F(CacheFile, ADamagedRowHidesNoOther) {
  Cache(path).store_result(sample);
  run_sql("UPDATE results SET config = '{', shape = 'n=2'");
  Cache(path).store_result(sample);
  EXPECT_EQ(Cache(path).results().size(), 1);
}

TEST_F(CacheFile, LeavesAFileThatIsNoDatabase) {
  write_file(path, std::string(500, 'x'));
  expect_refused_and_untouched("not a database");
}

TEST_F(CacheFile, LeavesAnotherProgramsDatabase) {
  run_sql("CREATE TABLE notes (text)");
  expect_refused_and_untouched("not a hone cache");
}

TEST_F(CacheFile, LeavesANewerHonesCache) {
  Cache(path).store_result(sample);
  run_sql("PRAGMA user_version = 99");
  expect_refused_and_untouched("newer hone");
}

TEST_F(CacheFile, ManyProcessesCreateAndFillIt) {
  constexpr int kProcesses = 16;
  for (int rank = 0; rank < kProcesses; ++rank) {
    if (fork() != 0) continue;
    try {
      sample.key.shape = std::to_string(rank);
      Cache(path).store_result(sample);
    } catch (const Error&) {
      _exit(1);
    }
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) EXPECT_EQ(status, 0);
  EXPECT_EQ(Cache(path).results().size(), kProcesses);
}

}  // namespace
}  // namespace hone::test
