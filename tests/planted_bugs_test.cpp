// Shows that the TriMul tests can fail: each bug planted in the real templates must be caught.

#include "hone/op/steps.hpp"
#include "tests/support/testbed.hpp"
#include "tests/support/trimul_case.hpp"

namespace hone::test {
namespace {

struct PlantedBug {
  const char* name;
  const char* pipeline;
  const char* file;
  const char* sound;
  const char* faulty;
};

const PlantedBug kPlantedBugs[] = {
    {"WrongColumn", "wgmma", "trimul/kernels/form.cuh", "position % 8 / 2 * kRun",
     "position % 8 / 2 * 2"},
    {"RowPastTheEnd", "wgmma", "trimul/kernels/tiles.cuh", "min(i, window.rows - 1)", "i"},
    {"PaddingNotMasked", "wgmma", "trimul/kernels/tiles.cuh", "j(half) < window.columns",
     "j(half) <= window.columns"},
    {"NoGroupBarrierWithTma", "wgmma", "trimul/kernels/tiles.cuh",
     "named_barrier_sync(1 + group(), kWarpgroupThreads);", ""},
    {"NoGroupBarrierWithoutTma", "cp_async", "trimul/kernels/tiles.cuh",
     "named_barrier_sync(1 + group(), kWarpgroupThreads);", ""},
    {"NoBlockBarrier", "cp_async", "common/slab_ring.cuh", "__syncthreads();", ""},
    {"NoWaitForAFullStage", "tma", "common/slab_ring.cuh", "full_[place.stage].wait(place.lap);",
     ""},
    {"NoWaitForAnEmptyStage", "wgmma", "common/slab_ring.cuh",
     "empty_[place.stage].wait(place.lap - 1);", ""},
    {"NoWaitForProducts", "wgmma", "common/chunk_product.cuh", "    wgmma_wait<0>();\n", ""},
    {"NoWaitForStores", "wgmma", "trimul/kernels/planes.cuh", "wait_for_store_reads<0>();", "{}"},
    {"TNotScaledBack", "wgmma", "trimul/kernels/rescale.cuh", "bounds[side] * mask_unit",
     "mask_unit"},
    {"NoFenceBeforeALoad", "wgmma", "trimul/kernels/planes.cuh",
     "Pipeline::tma) fence_shared_for_async();", "Pipeline::tma) {}"},
};

Plan with_sources(const Plan& plan, const std::shared_ptr<const SourceTree>& sources) {
  Plan changed;
  for (const Plan::Region& region : plan.regions()) changed.reserve(region.name, region.bytes);
  for (Step step : plan.steps()) {
    if (auto* launch = std::get_if<Launch>(&step.work)) launch->kernel.sources = sources;
    changed.add(step.stage, step.work, step.after);
  }
  return changed;
}

SourceTree::File planted(const PlantedBug& bug) {
  for (const SourceTree::File* file : template_sources()->closure(bug.file, true)) {
    const std::size_t at = file->name == bug.file ? file->text.find(bug.sound) : std::string::npos;
    if (at == std::string::npos) continue;
    return {file->name,
            std::string(file->text).replace(at, std::string_view(bug.sound).size(), bug.faulty)};
  }
  throw std::logic_error("the template no longer has the text to replace");
}

using Planted = testing::TestWithParam<PlantedBug>;
INSTANTIATE_TEST_SUITE_P(, Planted, testing::ValuesIn(kPlantedBugs),
                         [](const auto& test) { return test.param.name; });

TEST_P(Planted, IsCaught) {
  Runtime& runtime = runtime_for(DeviceId::host());
  const TrimulCase test("n=19,dim=72,hidden=24", 5);
  Config config = test.problem().op().default_config(test.problem(), runtime.device().info());
  config["FRONT_PIPELINE"] = config["BACK_PIPELINE"] = GetParam().pipeline;
  config["FRONT_STAGES"] = 3;
  config["GATE"] = "store";
  const Plan sound = test.problem().op().plan(test.problem(), config, runtime.device().info());
  ASSERT_LE(test.error(test.run(runtime, sound)), 1);

  try {
    EXPECT_GT(
        test.error(test.run(runtime, with_sources(sound, test_sources({planted(GetParam())})))), 1);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::fault) << error.what();
  }
}

}  // namespace
}  // namespace hone::test
