#include "runtime/miss_log.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "cache/cache.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

Miss miss_of(int n) { return {{"op", "gpu", "n=" + std::to_string(n)}, ""}; }

/// The calls that a drain offers, by shape.
std::map<std::string, i64> offered_by(MissTable& table, bool takes_them) {
  std::map<std::string, i64> calls;
  table.drain([&](const std::filesystem::path& /*cache*/, const std::vector<Miss>& misses) {
    for (const Miss& miss : misses) calls[miss.key.shape] += miss.calls;
    return takes_them;
  });
  return calls;
}

TEST(MissTable, LosesNothingWhenACacheFailsOrAWriterDies) {
  MissTable table;
  table.enter("cache", miss_of(1)).calls->add(0, 3);
  const std::map<std::string, i64> all = {{"n=1", 3}};
  EXPECT_EQ(offered_by(table, false), all);
  const pid_t child = fork();
  if (child == 0)
    table.drain([](const auto& /*cache*/, const auto& /*misses*/) -> bool { _exit(0); });
  waitpid(child, nullptr, 0);
  EXPECT_EQ(offered_by(table, true), all);
  EXPECT_TRUE(offered_by(table, true).empty());
}

TEST(MissTable, MakesRoomForMoreShapesThanItHolds) {
  MissTable table;
  for (int round = 0; round < 4; ++round) {
    for (int n = 0; n < 7000; ++n) table.enter("cache", miss_of(7000 * round + n)).calls->add(0, 1);
    EXPECT_EQ(offered_by(table, true).size(), 7000);
  }
}

TEST(MissLog, ACounterGoesOnAfterRoomIsMade) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "cache.db";
  const std::shared_ptr<CallCounter> counter = note_miss(path, miss_of(0));
  counter->add();
  for (int n = 0; n < 10'000; ++n) note_miss(path, miss_of(1));
  flush_misses();
  counter->add();
  counter->add();
  flush_misses();
  const std::vector<Miss> misses = Cache(path).misses();
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(std::pair(misses[0].key.shape, misses[0].calls), std::pair(std::string("n=0"), i64{3}));
}

}  // namespace
}  // namespace hone::test
