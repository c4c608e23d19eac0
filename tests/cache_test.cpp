#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cache/exchange.hpp"
#include "cache/upkeep.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class CacheFile : public testing::Test {
 protected:
  void run_sql(const char* sql) const {
    Database(path, Database::Mode::create, {}).execute_script(sql);
  }

  void expect_refused_and_untouched(const char* reason) const {
    const std::string before = read_file(path);
    EXPECT_TRUE(fails_with([&] { Cache(path).results(); }, ErrorKind::cache, {path, reason}));
    EXPECT_TRUE(fails_with([&] { Cache(path).store_result(sample); }, ErrorKind::cache, {reason}));
    EXPECT_EQ(read_file(path), before);
  }

  std::string verify() const {
    Cache cache(path);
    return fmt::format("{}", fmt::join(verify_cache(cache), "; "));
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
    sample.run = cache.start_run(sample.key, {});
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
  Cache(path).store_binary({"key", "compiler", {image, {.registers = 40}}});
  EXPECT_EQ(Cache(path).binary("key", "compiler").value().image, image);
  EXPECT_EQ(Cache(path).binary("key", "compiler").value().resources.registers, 40);
  run_sql("UPDATE binaries SET image = substr(image, 1, 3)");
  EXPECT_FALSE(Cache(path).binary("key", {}));
  EXPECT_EQ(verify(), "1 binaries fail their checksums. Each is rebuilt when it is needed");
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
  constexpr int kProcesses = 32;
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

TEST_F(CacheFile, KillsDuringWritesLoseNothingThatWasCommitted) {
  std::mt19937 random(8);
  std::vector<int> committed;
  for (int victim = 0; victim < 200; ++victim) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t writer = fork();
    if (writer == 0) {
      Cache cache(path);
      for (int number = 100'000 * victim;; ++number) {
        sample.key.shape = std::to_string(number);
        cache.store_binary({sample.key.shape, "", {std::string(9000, 'x')}});
        cache.store_result(sample);
        if (write(ends[1], &number, sizeof number) < 0) _exit(1);
      }
    }
    close(ends[1]);
    const Descriptor reports(ends[0]);
    int number = 0;
    // Most get as far as their first commit, however slow the disk.
    if (victim % 4 != 0 && read(reports.get(), &number, sizeof number) > 0)
      committed.push_back(number);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 6000));
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    while (read(reports.get(), &number, sizeof number) > 0) committed.push_back(number);
  }
  EXPECT_EQ(verify(), "");
  ASSERT_GE(committed.size(), 150);
  Cache cache(path);
  for (const int number : committed)
    ASSERT_TRUE(cache.result({sample.key.op, sample.key.device, std::to_string(number)})) << number;
}

TEST_F(CacheFile, EveryOrderOfMergingGivesTheSameCache) {
  std::mt19937 random(5);
  std::vector<Incoming> results;
  results.reserve(40);
  for (int i = 0; i < 40; ++i) {
    const auto pick = [&](int count) { return static_cast<int>(random() % count); };
    results.push_back({{.key = {"op", "gpu", fmt::format("n={}", pick(4))},
                        .config = {{"A", pick(3)}},
                        .time_us = 1.0 + pick(2),
                        .provenance = {pick(3) == 0 ? "today" : "old", ""},
                        .tuned_at = fmt::format("202{}-01-01T00:00:00Z", pick(2))}});
  }
  results.push_back({{.key = {"op", "gpu", "n=9"},
                      .time_us = 1,
                      .provenance = {"old", ""},
                      .tuned_at = "2020-01-01T00:00:00Z"}});
  results.push_back({{.key = {"op", "gpu", "n=9"},
                      .time_us = 5,
                      .provenance = {"today", ""},
                      .tuned_at = "2020-01-01T00:00:00Z"}});
  const auto freshness = [](const Result& result) {
    return result.provenance.sources == "today" ? 1 : 0;
  };
  std::set<std::string> outcomes;
  for (int order = 0; order < 6; ++order) {
    std::shuffle(results.begin(), results.end(), random);
    Cache cache(folder.path() / std::to_string(order));
    cache.transaction([&] {
      for (const Incoming& each : results) merge_results(cache, {each}, freshness);
    });
    EXPECT_EQ(merge_results(cache, results, freshness), 0);
    EXPECT_EQ(cache.result({"op", "gpu", "n=9"})->time_us, 5);
    outcomes.insert(export_results(parse_results(export_results(cache.results()), "")));
  }
  EXPECT_EQ(outcomes.size(), 1);
}

TEST_F(CacheFile, PrunesByAgeAndSizeButNotInADryRun) {
  Cache cache(path);
  cache.store_result(sample);
  sample.key.shape = "n=2";
  sample.tuned_at = "2020-01-01T00:00:00Z";
  cache.store_result(sample);
  for (const char* key : {"first", "second"})
    cache.store_binary({key, "", {std::string(1 << 20, 'x')}});
  Pruning pruning{.older_than = Seconds(86400), .most_bytes = 3 << 19, .is_dry_run = true};
  EXPECT_EQ(prune_cache(cache, pruning).results, 1);
  EXPECT_EQ(cache.results().size(), 2);

  pruning.is_dry_run = false;
  EXPECT_EQ(prune_cache(cache, pruning).binaries, 1);
  EXPECT_EQ(cache.results().at(0).key.shape, "n=1");
  EXPECT_TRUE(cache.binary("second", {}));
  EXPECT_LT(std::filesystem::file_size(path), 3 << 19);
}

// Every later release must pass this with the same file.
TEST_F(CacheFile, OpensSchemaVersion1) {
  std::filesystem::copy_file(HONE_TESTS_FOLDER "/fixtures/cache-v1.db", path);
  EXPECT_EQ(verify(), "");
  Cache cache(path);
  EXPECT_EQ(
      export_results(cache.results()),
      export_results(parse_results(read_file(HONE_TESTS_FOLDER "/fixtures/cache-v1.json"), "")));
  EXPECT_EQ(cache.trials(cache.results().at(0).run).size(), 3);
  EXPECT_EQ(cache.misses().at(0).calls, 2);
  EXPECT_EQ(take_census(cache).binaries, 1);
  EXPECT_EQ(read_file(path), read_file(HONE_TESTS_FOLDER "/fixtures/cache-v1.db"));

  // The first write upgrades it, and loses nothing.
  Result covered = cache.results().at(0);
  covered.key.shape = "n=1";
  covered.coverage = {{{"n", {1, 9}}}, {}, 72};
  const std::string before = export_results(cache.results());
  cache.store_result(covered);
  EXPECT_EQ(cache.result(covered.key)->coverage->fields.at("n").high, 9);
  cache.remove_result(covered.key);
  EXPECT_EQ(export_results(cache.results()), before);
  EXPECT_EQ(cache.trials(cache.results().at(0).run).size(), 3);
  EXPECT_EQ(take_census(cache).binaries, 1);
  EXPECT_EQ(verify(), "");
}

TEST_F(CacheFile, OpensSchemaVersion2) {
  std::filesystem::copy_file(HONE_TESTS_FOLDER "/fixtures/cache-v2.db", path);
  EXPECT_EQ(verify(), "");
  Cache cache(path);
  EXPECT_EQ(export_results(cache.results()),
            read_file(HONE_TESTS_FOLDER "/fixtures/cache-v2.json"));
  EXPECT_EQ(cache.results().at(0).coverage->fields.at("n").low, 1);
  std::vector<Binary> binaries;
  cache.for_each_binary([&](const StoredBinary& stored) { binaries.push_back(stored.binary); });
  EXPECT_EQ(binaries.at(0).resources.launch_bound, 64);
  EXPECT_EQ(binaries.at(0).variables, std::vector<std::string>{"taps"});
}

TEST_F(CacheFile, OpensSchemaVersion3) {
  std::filesystem::copy_file(HONE_TESTS_FOLDER "/fixtures/cache-v3.db", path);
  EXPECT_EQ(verify(), "");
  Cache cache(path);
  EXPECT_EQ(cache.ranges().size(), 1);
  EXPECT_EQ(export_results(cache.results(), cache.ranges()),
            read_file(HONE_TESTS_FOLDER "/fixtures/cache-v3.json"));
}

TEST_F(CacheFile, AnOlderSchemaTakesARangeAndLosesNothing) {
  std::vector<Range> ranges;
  parse_results(read_file(HONE_TESTS_FOLDER "/fixtures/cache-v3.json"), "", &ranges);
  for (const char* fixture : {"cache-v1.db", "cache-v2.db"}) {
    std::filesystem::copy_file(std::filesystem::path(HONE_TESTS_FOLDER) / "fixtures" / fixture,
                               path, std::filesystem::copy_options::overwrite_existing);
    Cache cache(path);
    EXPECT_TRUE(cache.ranges().empty());
    const std::vector<Result> results = cache.results();
    const Census before = take_census(cache);
    EXPECT_EQ(prune_cache(cache, {.older_than = Seconds(0), .is_dry_run = true}).ranges, 0);
    cache.store_range(ranges.at(0));
    EXPECT_EQ(export_results(cache.results(), cache.ranges()), export_results(results, ranges));
    const Census after = take_census(cache);
    EXPECT_EQ(std::tie(after.trials, after.misses, after.binaries),
              std::tie(before.trials, before.misses, before.binaries));
    EXPECT_EQ(verify(), "");
  }
}

}  // namespace
}  // namespace hone::test
