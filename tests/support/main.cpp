#include <gtest/gtest.h>

#include <string_view>

#include "tests/support/scale_op.hpp"
#include "tuner/worker.hpp"

// The program is its own worker, since only it knows the test ops.
int main(int count, char** words) {
  if (count == 2 && std::string_view(words[1]) == "worker") {
    return hone::serve_as_worker(hone::test::test_ops());
  }
  testing::InitGoogleTest(&count, words);
  return RUN_ALL_TESTS();
}
