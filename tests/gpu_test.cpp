// What only a GPU has: contexts, streams, graphs and clusters.

#include <thread>

#include "device/cuda/context.hpp"
#include "device/cuda/graph.hpp"
#include "system/shared_library.hpp"
#include "tests/support/chain_plan.hpp"

namespace hone::test {
namespace {

using Gpu = OnGpu;

struct ChainCall {
  ChainCall(Device& device, int input)
      : in(device, std::vector(ChainPlan::kWidth, input)),
        out(device, std::vector(ChainPlan::kWidth, 0)) {}

  void run(const Executable& executable, CUstream stream) const {
    executable.run({std::array<Argument, 3>{out.data(), in.data(), Argument::scalar(5)}}, stream);
  }

  Array in;
  Array out;
};

TEST_F(Gpu, ACallersGraphRecordsBranchesAndOwnsItsWorkspace) {
  const cuda::ContextScope scope{cuda::Home(0)};
  const ChainCall call(device(), 3);
  std::unique_ptr<Executable> executable;
  const cuda::OwnedGraph graph = cuda::record_graph([&](CUstream stream) {
    executable = runtime().bind(ChainPlan::plan(), ChainPlan::operands());
    call.run(*executable, stream);
  });
  for (const int input : {4, 9}) {
    ChainCall(device(), 1).run(*executable, nullptr);
    device().upload(call.in.data(), std::vector(ChainPlan::kWidth, input).data(),
                    ChainPlan::kBytes);
    cuda::check(cuda::driver().graph_launch(graph.get(), nullptr), "launch");
    EXPECT_EQ(call.out.read<int>(), ChainPlan::expected(input, 5));
  }
}

TEST_F(Gpu, ThreadsWithoutAContextRunOnTheirOwnStreams) {
  const auto executable = runtime().bind(ChainPlan::plan(), ChainPlan::operands());
  std::vector<ChainCall> calls;
  std::vector<cuda::OwnedStream> streams;
  for (int input = 0; input < 8; ++input) {
    const cuda::ContextScope scope{cuda::Home(0)};
    CUstream stream = nullptr;
    cuda::check(cuda::driver().stream_create(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    streams.emplace_back(stream);
    calls.emplace_back(device(), input);
  }
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        for (int repeat = 0; repeat < 10; ++repeat) calls[i].run(*executable, streams[i].get());
      });
    }
  }
  for (int i = 0; i < 8; ++i) EXPECT_EQ(calls[i].out.read<int>(), ChainPlan::expected(i, 5));
}

TEST_F(Gpu, WorksInTheCallersOwnContext) {
  CUresult (*create)(CUcontext*, unsigned, CUdevice) = nullptr;
  CUresult (*destroy)(CUcontext) = nullptr;
  SharedLibrary::open("libcuda.so.1")->load(create, "cuCtxCreate_v2");
  SharedLibrary::open("libcuda.so.1")->load(destroy, "cuCtxDestroy_v2");
  CUcontext own = nullptr;
  cuda::check(create(&own, 0, 0), "create a context");
  {
    const TemporaryFolder folder;
    Runtime inside(DeviceId::cuda(), {folder.path() / "cache.db"});
    CUstream created = nullptr;
    cuda::check(cuda::driver().stream_create(&created, 0), "create a stream");
    const cuda::OwnedStream stream(created);
    const ChainCall call(inside.device(), 2);
    const auto executable = inside.bind(ChainPlan::plan(), ChainPlan::operands());
    call.run(*executable, created);
    EXPECT_EQ(call.out.read<int>(), ChainPlan::expected(2, 5));
    EXPECT_EQ(cuda::Home(0).context, own);
  }
  destroy(own);
}

TEST_F(Gpu, LaunchesClusters) {
  if (!device().info().has_clusters()) GTEST_SKIP() << "needs sm_90";
  const auto sources = test_sources({{"k.cu", R"(extern "C" __global__ void k(unsigned* out) {
    if (blockIdx.x < 32) out[blockIdx.x] = __clusterRelativeBlockRank();
  })"}});
  for (const unsigned size : {2, 16}) {
    const Array out(device(), std::vector<unsigned>(32));
    run_work(runtime(),
             Launch{.kernel = {sources, "k.cu", "k"},
                    .grid = {1 << 20},
                    .block = {32},
                    .cluster = {size},
                    .arguments = {Ref{0}},
                    .persistent = true},
             {out});
    const std::vector<unsigned> ranks = out.read<unsigned>();
    for (unsigned block = 0; block < 32; ++block) EXPECT_EQ(ranks[block], block % size);
  }
}

}  // namespace
}  // namespace hone::test
