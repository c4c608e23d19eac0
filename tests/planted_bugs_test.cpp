// Shows that the workloads' tests and checks can fail: each bug that is planted in the real
// templates must be caught.

#include "tests/support/planted_bug.hpp"
#include "tests/support/testbed.hpp"
#include "tests/support/trimul_case.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

/// A bug shows as a wrong result, or as a fault of the host device.
void expect_caught(const std::function<bool()>& is_wrong) {
  try {
    EXPECT_TRUE(is_wrong());
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::fault) << error.what();
  }
}

struct TrimulBug {
  const char* name;
  const char* pipeline;
  PlantedBug edit;
};

const TrimulBug kTrimulBugs[] = {
    {"WrongColumn",
     "wgmma",
     {"trimul/kernels/form.cuh", "position % 8 / 2 * kRun", "position % 8 / 2 * 2"}},
    {"RowPastTheEnd", "wgmma", {"trimul/kernels/tile_walk.cuh", "min(i, window.rows - 1)", "i"}},
    {"PaddingNotMasked",
     "wgmma",
     {"trimul/kernels/tile_walk.cuh", "j(half) < window.columns", "j(half) <= window.columns"}},
    {"NoWarpgroupBarrierWithTma",
     "wgmma",
     {"common/thread.cuh", "named_barrier_sync(1 + warpgroup, kWarpgroupThreads);", ""}},
    {"NoWarpgroupBarrierWithoutTma",
     "cp_async",
     {"common/thread.cuh", "named_barrier_sync(1 + warpgroup, kWarpgroupThreads);", ""}},
    {"NoBlockBarrier", "cp_async", {"common/pipeline/ring.cuh", "__syncthreads();", ""}},
    {"NoWaitForAFullStage",
     "tma",
     {"trimul/kernels/weight_ring.cuh", "ring_.wait_until_full(at);", ""}},
    {"NoWaitForAnEmptyStage",
     "wgmma",
     {"trimul/kernels/weight_ring.cuh", "ring_.wait_until_empty(at);", ""}},
    {"NoWaitForProducts",
     "wgmma",
     {"trimul/kernels/chunk_product.cuh", "    wgmma_wait<0>();\n", ""}},
    {"NoWaitForStores",
     "wgmma",
     {"common/pipeline/epilogue.cuh", "wait_for_store_reads<0>();", "{}"}},
    {"TNotScaledBack",
     "wgmma",
     {"trimul/kernels/rescale.cuh", "bounds[side] * (size.largest", "(size.largest"}},
    {"NoFenceBeforeALoad",
     "wgmma",
     {"trimul/kernels/planes.cuh", "Pipeline::tma) fence_shared_for_async();",
      "Pipeline::tma) {}"}},
};

using PlantedInTrimul = testing::TestWithParam<TrimulBug>;
INSTANTIATE_TEST_SUITE_P(, PlantedInTrimul, testing::ValuesIn(kTrimulBugs),
                         [](const auto& test) { return test.param.name; });

TEST_P(PlantedInTrimul, IsCaught) {
  Runtime& runtime = runtime_for(DeviceId::host());
  const TrimulCase test("n=19,dim=72,hidden=24", 5);
  Config config = test.problem().op().default_config(test.problem(), runtime.device().info());
  config["FRONT_PIPELINE"] = config["BACK_PIPELINE"] = GetParam().pipeline;
  config["FRONT_STAGES"] = 3;
  config["GATE"] = "store";
  const Plan sound = test.problem().op().plan(test.problem(), config, runtime.device().info());
  ASSERT_LE(test.error(test.run(runtime, sound)), 1);
  expect_caught(
      [&] { return test.error(test.run(runtime, with_bug(sound, GetParam().edit))) > 1; });
}

struct Subject {
  const char* op;
  const char* shape;
  Config changes = {};
};

/// One that the op's own checks, which the tuner runs, must catch.
struct CheckedBug {
  const char* name;
  Subject subject;
  PlantedBug edit;
};

const Subject kQr = {"qr", "batch=1,m=166,n=40", {{"HELD", 1}, {"CLUSTER", 1}}};
const Subject kStream = {
    "rwkv7.cmix_down_relu",
    "batch=9,channels=64,ffn=392",
    {{"ALGORITHM", "stream"}, {"COLUMNS", 64}, {"STAGES", 2}, {"SPLITS", 2}, {"SUM", "cluster"}}};

const Subject kTrimulBackward = {"trimul_backward",
                                 "n=9,dim=64,hidden=64,dtype=bf16,gate=after,saved=yes"};

const Subject kTriangleAttention = {"triangle_attention",
                                    "n=4,heads=1,queries=70,keys=197,dtype=bf16,masked=yes"};

const CheckedBug kCheckedBugs[] = {
    {"SoftmaxKeepsItsOldTotal",
     kTriangleAttention,
     {"pair/kernels/softmax.cuh", "totals_[half] *= factor;", ""}},
    {"KeysPastTheEndCount",
     kTriangleAttention,
     {"pair/kernels/pack_bias.cuh", "__uint_as_float(0xFF800000U)", "0.0F"}},
    {"ValuesWithoutTheirLowPart",
     {"triangle_attention", "n=3,heads=1,queries=20,keys=99,masked=yes"},
     {"pair/kernels/attention.cuh", "stage->v[row][part], part)",
      "stage->v[row][part], 2 * part)"}},
    {"GateGradientWithoutItsSlope",
     kTrimulBackward,
     {"trimul/backward/kernels/front.cuh", "fmaf(-value, opening, value)", "value"}},
    {"NormGradientWithoutItsOverlap",
     kTrimulBackward,
     {"trimul/backward/kernels/back.cuh", "sum_over_lanes<4>(overlap) / HIDDEN", "0"}},
    {"BiasGradientKeepsTheOffset",
     kTrimulBackward,
     {"trimul/backward/kernels/unfold.cuh", "mean / kNormOffset", "mean"}},
    {"QrLowPartLost", kQr, {"common/mma/warp.cuh", "term(0, 1);", ""}},
    {"QrNoWaitForAPanel",
     kQr,
     {"qr/kernels/packed_panels.cuh", "wait_for_copies<HELD - 1 - kHeld>();", ""}},
    {"QrNoBarrierInASum", kQr, {"qr/kernels/team.cuh", "__syncthreads();", ""}},
    {"QrRowPastTheEnd",
     kQr,
     {"qr/kernels/staged_tile.cuh", "line < lines_inside", "line <= lines_inside"}},
    {"WkvNoBarrierBeforeARefill",
     {"rwkv7.wkv", "tokens=37,channels=64", {{"LOADERS", 0}}},
     {"rwkv7/wkv/kernels/wkv.cuh", "if (first > 0) __syncthreads();", ""}},
    {"ChunkReadsItsOwnStep",
     {"rwkv7.chunked_wkv", "tokens=37,channels=64", {{"PRODUCERS", 2}}},
     {"rwkv7/wkv/kernels/chunk.cuh", "own_time(row) + left", "own_time(row) + 1"}},
    {"ChunkRefilledEarly",
     {"rwkv7.chunked_wkv", "tokens=37,channels=64", {{"PRODUCERS", 2}}},
     {"rwkv7/wkv/kernels/chunked_wkv.cuh", "shared.ring.wait_until_empty(at);", ""}},
    {"ShiftStateNotAdvanced",
     {"rwkv7.cmix_mix", "batch=2,tokens=3,channels=64"},
     {"rwkv7/pointwise/kernels/token_shift.cuh", "shift.advance();", ""}},
    {"HeadNormWithoutItsMean",
     {"rwkv7.tmix_lnx_rkvres_xg", "batch=2,channels=128"},
     {"rwkv7/pointwise/kernels/gates.cuh", "x(item, i) - mean", "x(item, i)"}},
    {"StreamStageRefilledEarly",
     kStream,
     {"rwkv7/ffn/kernels/stream.cuh", "Stages::barriers().stage_is_taken.wait(iteration);", ""}},
    {"SplitKLosesASplit", kStream, {"common/pipeline/split_k.cuh", "int from = 0", "int from = 1"}},
};

using PlantedInAnOp = testing::TestWithParam<CheckedBug>;
INSTANTIATE_TEST_SUITE_P(, PlantedInAnOp, testing::ValuesIn(kCheckedBugs),
                         [](const auto& test) { return test.param.name; });

TEST_P(PlantedInAnOp, IsCaughtByItsChecks) {
  Runtime& runtime = runtime_for(DeviceId::host());
  const DeviceInfo& device = runtime.device().info();
  const Subject& subject = GetParam().subject;
  const Problem problem = Problem::parse(find_op(subject.op), subject.shape);
  const Op& op = problem.op();
  const Config config =
      op.space(problem, device).complete(subject.changes, op.default_config(problem, device));
  const Plan sound = op.plan(problem, config, device);
  Workbench workbench(runtime, problem);
  ASSERT_EQ(workbench.verify(workbench.bind(sound), 0).problem, "");
  const Contender faulty = workbench.bind(with_bug(sound, GetParam().edit));
  expect_caught([&] { return !workbench.verify(faulty, 0).passed(); });
}

}  // namespace
}  // namespace hone::test
