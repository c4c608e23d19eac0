#include "tuner/compile_queue.hpp"

#include <sys/wait.h>

#include "compiler/cubin.hpp"
#include "compiler/cuda_compiler.hpp"
#include "compiler/nvrtc_program.hpp"
#include "hone/catalog.hpp"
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

TEST_F(CompileWorkers, ShareAKernelWithAPrefetchAndOutliveAClear) {
  CompileQueue compiles = queue(Seconds(60));
  for (const char* name : {"slow", "traps", "hangs", "fast"}) compiles.prefetch(variant(name));
  EXPECT_EQ(compiles.size(), 0);
  compiles.clear();
  for (const char* name : {"fast", "slow", "fast"}) compiles.push(variant(name));
  EXPECT_GT(compiles.pop(Seconds(120)).value().took, Seconds(0));
  EXPECT_FALSE(failure_of_next(compiles));
  EXPECT_EQ(compiles.pop(Seconds(120)).value().took, Seconds(0));
  // The third prefetch had no thread before the clear.
  EXPECT_FALSE(store.has_all(problem.op().plan(problem, variant("hangs"), gpu).kernels()));
}

TEST_F(CompileWorkers, EndWithTheirQueue) {
  {
    CompileQueue compiles = queue(Seconds(60));
    for (const char* name : {"fast", "slow", "traps", "hangs"}) compiles.push(variant(name));
    EXPECT_FALSE(failure_of_next(compiles));
  }
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

TEST(PrecompiledHeaders, StopAtWhatAConfigOrASecondReadingCouldChange) {
  const TemporaryFolder folder;
  write_file(folder.path() / "fixed.h", "#pragma once\nstruct Fixed {};");
  write_file(folder.path() / "tuned.h", "#pragma once\nconstexpr int kThreads = THREADS;");
  write_file(folder.path() / "unguarded.h", "struct Unguarded {};");
  for (const std::string stop :
       {"#include <tuned.h>", "#include <unguarded.h>", "#define NDEBUG"}) {
    write_file(folder.path() / "k.cu", "#include <fixed.h>\n" + stop +
                                           "\n#include <cassert>\n__global__ void k(float*) {}");
    write_file(folder.path() / "k.json", R"({
      "source": "k.cu", "includes": ".", "kernel": "k", "parameters": {"THREADS": [32]}, "grid": 1,
      "block": "THREADS", "arguments": {"name": "y", "role": "out", "type": "f32", "size": 1}})");
    const Op& op = load_manifest(folder.path() / "k.json");
    const Plan plan = op.plan(op.example(), {{"THREADS", 32}}, DeviceInfo::typical("sm_80"));
    EXPECT_EQ(plan.kernels().front().leading_headers, std::vector<std::string>{"fixed.h"}) << stop;
  }
}

TEST(PrecompiledHeaders, GiveTheSameCodeAsPlainCompiles) {
  const TemporaryFolder folder;
  write_file(folder.path() / "sum.json",
             R"({
    "code": "#include <cub/block/block_reduce.cuh>\n __global__ void sum(float* y) {)"
             R"( *y = cub::BlockReduce<float, THREADS>().Sum(y[threadIdx.x]); })"
             R"( __global__ void halve(float* y) { y[threadIdx.x] /= 2; }",
    "steps": [{"kernel": "sum"}, {"kernel": "halve"}], "parameters": {"THREADS": [32, 64, 96]}, "grid": 1, "block": "THREADS",
    "arguments": {"name": "y", "role": "inout", "type": "f32", "size": 96}})");
  const Op& op = load_manifest(folder.path() / "sum.json");
  const DeviceInfo gpu = DeviceInfo::typical("sm_80");
  const auto kernel = [&](i64 threads) {
    return op.plan(op.example(), {{"THREADS", threads}}, gpu).kernels().front();
  };
  ASSERT_EQ(kernel(32).leading_headers, std::vector<std::string>{"cub/block/block_reduce.cuh"});

  CudaCompiler keeping(gpu.target());
  keeping.precompile_headers();
  const Binary first = keeping.compile(kernel(32), {});
  const Binary second = keeping.compile(kernel(96), {});
  EXPECT_NE(machine_code_digest(first), machine_code_digest(second));
  EXPECT_EQ(machine_code_digest(second),
            machine_code_digest(CudaCompiler(gpu.target()).compile(kernel(96), {})));

  const Kernel other_step = op.plan(op.example(), {{"THREADS", 32}}, gpu).kernels().back();
  EXPECT_EQ(machine_code_digest(keeping.compile(other_step, {})),
            machine_code_digest(CudaCompiler(gpu.target()).compile(other_step, {})));
  PrecompiledHeaders headers;
  const NvrtcApi& nvrtc = NvrtcApi::get(gpu.capability);
  const NvrtcSources* sources = headers.sources_for(nvrtc, kernel(32));
  ASSERT_NE(sources, nullptr);
  EXPECT_EQ(headers.sources_for(nvrtc, other_step), sources);
}

}  // namespace
}  // namespace hone::test
