#include <gtest/gtest.h>

#include <string_view>

#include "hone/catalog.hpp"
#include "tests/support/scale_op.hpp"
#include "tuner/worker.hpp"

// The program is its own worker, since only it knows the test ops.
int main(int count, char** words) {
  if (count == 2 && std::string_view(words[1]) == "worker") {
    return hone::serve_as_worker([](std::string_view name) -> const hone::Op& {
      const hone::Op* own = hone::test::test_ops().find(name);
      return own != nullptr ? *own : hone::find_op(name);
    });
  }
  testing::InitGoogleTest(&count, words);
  return RUN_ALL_TESTS();
}
