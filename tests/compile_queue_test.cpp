#include "tuner/compile_queue.hpp"

#include <sys/wait.h>

#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class CompileWorkers : public testing::Test {
 protected:
  CompileQueue queue(Seconds timeout) { return {store, {own_binary(), problem, gpu, timeout, 2}}; }

  Config variant(const char* name) const {
    Config config = problem.op().default_config(problem, gpu);
    config["VARIANT"] = name;
    return config;
  }

  static std::optional<Error> failure_of_next(CompileQueue& queue) {
    return queue.pop(Seconds(120)).value().failure;
  }

  Problem problem = Problem::parse(test_ops().at("faulty"), "n=1000");
  DeviceInfo gpu = DeviceInfo::typical("sm_80");
  KernelStore store{gpu, nullptr};
};

TEST_F(CompileWorkers, BringBackWhatThisProcessWouldCompile) {
  CompileQueue compiles = queue(Seconds(60));
  for (const char* name : {"fast", "unknown_name", "fast"}) compiles.push(variant(name));
  EXPECT_FALSE(failure_of_next(compiles));
  EXPECT_EQ(failure_of_next(compiles).value().kind(), ErrorKind::compile);
  EXPECT_FALSE(failure_of_next(compiles));

  const Kernel kernel = problem.op().plan(problem, variant("fast"), gpu).kernels().front();
  const std::shared_ptr<const Binary> brought = store.get(kernel);
  const Binary own = make_compiler(gpu)->compile(kernel, {});
  EXPECT_EQ(store.compiles(), 1);
  EXPECT_EQ(brought->image, own.image);
  EXPECT_EQ(brought->symbol, own.symbol);
  EXPECT_EQ(brought->resources.registers, own.resources.registers);
}

TEST_F(CompileWorkers, EndWithTheirQueue) {
  {
    CompileQueue compiles = queue(Seconds(60));
    for (const char* name : {"fast", "slow", "traps", "hangs"}) compiles.push(variant(name));
    EXPECT_FALSE(failure_of_next(compiles));
  }
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

}  // namespace
}  // namespace hone::test
