// The host device finds bugs, whichever compiler built the kernel.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "compiler/host_compiler.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class HostFinds : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!HostCompiler(GetParam()).version()) GTEST_SKIP() << "needs " << GetParam();
  }

  /// Four blocks of 64 threads, with 256 bytes of shared memory and 256 bytes of zeros in `a0`.
  template <class T = int>
  std::vector<T> launch(const char* entry, int seed = 0) {
    setenv("HONE_HOST_CXX", GetParam(), 1);
    setenv("HONE_HOST_SEED", std::to_string(seed).c_str(), 1);
    Runtime runtime(DeviceId::host(), {folder_.path() / "cache.db"});
    unsetenv("HONE_HOST_CXX");
    unsetenv("HONE_HOST_SEED");
    const Array out(runtime.device(), std::vector<T>(64));
    run_work(runtime,
             Launch{.kernel = {test_sources(), "bugs.cu", entry},
                    .grid = {4},
                    .block = {64},
                    .shared_bytes = 256,
                    .arguments = {Ref{0}}},
             {out});
    return out.read<T>();
  }

  testing::AssertionResult reports(const char* entry, std::vector<std::string> fragments) {
    fragments.emplace_back(entry);
    return fails_with([&] { launch(entry); }, ErrorKind::fault, fragments);
  }

 private:
  TemporaryFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(, HostFinds, testing::Values("clang++", "g++"),
                         [](const auto& test) { return test.index == 0 ? "clang" : "gcc"; });

TEST_P(HostFinds, BadAccesses) {
  EXPECT_TRUE(reports("writes_past_end",
                      {"block (2,0,0), thread (5,0,0)", "write of 4 bytes at offset 256 of a0"}));
  EXPECT_TRUE(
      reports("reads_vector_before_start", {"block (1,0,0), thread (0,0,0)", "offset -16 of a0"}));
  EXPECT_TRUE(reports("overruns_shared", {"thread (63,0,0)", "dynamic shared memory"}));
  EXPECT_TRUE(reports("misaligned", {"thread (3,0,0)", "misaligned address"}));
}

TEST_P(HostFinds, DeadlocksAndMissingWaits) {
  EXPECT_TRUE(reports(
      "deadlocks", {"block (3,0,0), thread (0,0,0)", "16 at __syncwarp", "48 at __syncthreads"}));
  EXPECT_TRUE(reports("waits_for_nobody", {"deadlock", "64 at an mbarrier"}));
  EXPECT_TRUE(reports("never_waits_for_its_copy", {"without waiting for a cp.async"}));
}

TEST_P(HostFinds, ReadsOfSharedMemoryThatNothingWrote) {
  const std::vector<float> seen = launch<float>("reads_fresh_shared");
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(std::isnan(seen[i])) << i;
}

TEST_P(HostFinds, Races) {
  EXPECT_NE(launch("lacks_a_barrier"), std::vector(64, 1));
  // g++ checks a load and a store of one address together, so nothing can come between them.
  if (GetParam() == std::string_view("clang++")) {
    EXPECT_LT(launch("lacks_an_atomic").front(), 4 * 64 * 100);
  }

  const std::vector<int> order = launch("records_block_order", 1);
  EXPECT_EQ(launch("records_block_order", 1), order);
  EXPECT_TRUE(
      std::is_permutation(order.begin() + 1, order.begin() + 5, std::array{0, 1, 2, 3}.begin()));
  bool differs = false;
  for (int seed = 2; seed < 10; ++seed) differs |= launch("records_block_order", seed) != order;
  EXPECT_TRUE(differs);
}

}  // namespace
}  // namespace hone::test
