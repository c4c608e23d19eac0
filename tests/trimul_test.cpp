#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "templates/builtin_ops.hpp"
#include "templates/trimul/checks/unfused.hpp"
#include "tests/support/testbed.hpp"
#include "tests/support/trimul_case.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

using Trimul = OnEachDevice;
HONE_ON_EACH_DEVICE(Trimul);
using TrimulOnGpu = OnGpu;

void check_sampled_configs(Runtime& runtime, int first_seed, int count) {
  constexpr std::array kSides = {1, 7, 17, 33, 20};
  constexpr std::array<std::pair<int, int>, 7> kWidths = {
      {{8, 8}, {72, 24}, {128, 128}, {40, 136}, {200, 56}, {384, 72}, {24, 256}}};
  constexpr std::array kForms = {"dtype=f32",
                                 "gate=after,dtype=bf16,mask=u8,residual=yes",
                                 "accuracy=full,gate=after",
                                 "dtype=f16,weights=f16,norms=f32,mask=f16",
                                 "gate=after,weights=bf16,mask=i64",
                                 "accuracy=full,residual=yes",
                                 "gate=after,dtype=f16",
                                 "dtype=bf16,weights=bf16"};
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    std::mt19937 random(seed);
    const auto [dim, hidden] = kWidths[seed % kWidths.size()];
    const int n = kSides[seed % kSides.size()];
    const TrimulCase test(
        fmt::format("batch={},n={},dim={},hidden={},direction={},{}", n > 20 ? 1 : 1 + random() % 3,
                    n, dim, hidden, random() % 2 == 0 ? "outgoing" : "incoming",
                    kForms[seed % kForms.size()]),
        seed);
    const Value pipeline =
        std::array{"cp_async", "tma", "wgmma"}[runtime.device().info().has_wgmma() ? seed % 3 : 0];
    const Config config =
        random_config(test.problem(), runtime.device().info(), random,
                      {{"FRONT_PIPELINE", pipeline}, {"BACK_PIPELINE", pipeline}});
    EXPECT_LE(test.error(test.run(runtime, config)), 1)
        << test.problem().to_string() << " " << to_string(config);
  }
}

TEST_P(Trimul, SampledConfigsOnRaggedShapes) { check_sampled_configs(runtime(), 0, 7); }
TEST_P(Trimul, MoreSampledConfigsOnRaggedShapes) { check_sampled_configs(runtime(), 7, 7); }

TEST_F(TrimulOnGpu, ManySampledConfigsOnRaggedShapes) { check_sampled_configs(runtime(), 14, 28); }

/// Widths that are multiples of 64 take the kernels that stream pairs, where there is wgmma.
void check_streamed_configs(Runtime& runtime, int count, int most_n) {
  constexpr std::array kForms = {"dim=128,hidden=64,gate=after,dtype=bf16,mask=u8,residual=yes",
                                 "dim=64,hidden=128",
                                 "dim=64,hidden=64,gate=after,dtype=f16,direction=incoming",
                                 "dim=384,hidden=128,residual=yes,direction=incoming",
                                 "dim=256,hidden=256,gate=after,dtype=bf16",
                                 "dim=128,hidden=128,gate=after",
                                 "dim=192,hidden=192,dtype=bf16,weights=bf16"};
  for (int seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    const TrimulCase test(fmt::format("batch={},n={},{}", 1 + seed % 2, 1 + random() % most_n,
                                      kForms[seed % kForms.size()]),
                          seed);
    const Value pipeline = runtime.device().info().has_wgmma() ? "streamed" : "cp_async";
    const Config config =
        random_config(test.problem(), runtime.device().info(), random,
                      {{"FRONT_PIPELINE", pipeline}, {"BACK_PIPELINE", pipeline}});
    EXPECT_LE(test.error(test.run(runtime, config)), 1)
        << test.problem().to_string() << " " << to_string(config);
  }
}

TEST_P(Trimul, SampledConfigsThatStreamPairs) { check_streamed_configs(runtime(), 4, 20); }

TEST_F(TrimulOnGpu, ManySampledConfigsThatStreamPairs) {
  check_streamed_configs(runtime(), 21, 50);
}

TEST_P(Trimul, StreamedPairsInPieces) {
  const TrimulCase test("n=35,dim=64,hidden=64,gate=after,direction=incoming,workspace=1900000", 2);
  EXPECT_LE(test.error(test.run(runtime())), 1);
}

TEST_P(Trimul, StreamedPairsOnHardInputs) {
  for (const char* form : {"gate=before", "gate=after,dtype=bf16"})
    EXPECT_TRUE(
        passes_checks(runtime(), "trimul", fmt::format("batch=2,n=5,dim=64,hidden=64,{}", form)));
}

// Each size has tiles of other widths.
TEST_P(Trimul, TheContractionAtEveryWidthOfTile) {
  for (const int n : {65, 130, 257, 449}) {
    if (is_host() && n > 130) break;
    EXPECT_TRUE(passes_checks(
        runtime(), "trimul",
        fmt::format("n={},dim=8,hidden=8,direction={}", n, n % 2 == 0 ? "outgoing" : "incoming"),
        {}, 1));
  }
}

TEST_P(Trimul, TheWidestChannels) {
  const TrimulCase test("n=5,dim=1024,hidden=256", 1);
  EXPECT_LE(test.error(test.run(runtime())), 1);
}

TEST_P(Trimul, AnUntunedSizeWithARandomMask) {
  const TrimulCase test("n=101,dim=32,hidden=16", 1);
  const std::vector<float> y = test.run(runtime());
  EXPECT_LE(test.error(y), 1);
  EXPECT_TRUE(test.run(runtime()) == y) << "the bits changed from one run to the next";
}

TEST_P(Trimul, Bf16PlanesOnAnEasyInput) {
  const TrimulCase test("n=17,dim=32,hidden=16", 1);
  EXPECT_LE(test.error(test.run(runtime(), {{"PLANES", "bf16"}})), 1);
}

TEST_P(Trimul, HardInputs) {
  struct Twist {
    const char* name;
    std::vector<const char*> operands;
    std::function<float(float)> change;
  };
  const std::vector<Twist> twists = {
      {"Cauchy", {"x"}, [](float v) { return 2 * std::tan(1.5707963F * std::erf(v * 0.7071F)); }},
      {"mean far above spread", {"x"}, [](float v) { return v + 1e5F; }},
      {"constant rows", {"x"}, [](float) { return 3.3F; }},
      {"tiny x", {"x"}, [](float v) { return v * 1e-3F; }},
      {"huge x", {"x"}, [](float v) { return v * 1e12F; }},
      {"a and b in the hundreds",
       {"left_proj.weight", "right_proj.weight"},
       [](float v) { return v * 300; }},
      {"a and b past fp16",
       {"left_proj.weight", "right_proj.weight"},
       [](float v) { return v * 1e6F; }},
      {"t near epsilon",
       {"left_proj.weight", "right_proj.weight"},
       [](float v) { return v * 0.02F; }},
      {"zero weights", {"left_proj.weight"}, [](float) { return 0.0F; }},
      {"all masked", {"mask"}, [](float) { return 0.0F; }},
      {"a mask of 255s", {"mask"}, [](float v) { return v * 255; }},
      {"a tiny mask and huge projections",
       {"mask", "left_proj.weight", "right_proj.weight"},
       [](float v) { return v == 1 ? 1e-5F : v * 1e5F; }},
      {"a soft mask", {"mask"}, [](float v) { return v * 0.3F - 0.05F; }}};
  // The last is streamed, and its rows are narrowed as they arrive.
  constexpr std::array kShapes = {"n=19,dim=32,hidden=16",
                                  "n=9,dim=32,hidden=16,gate=after,accuracy=full",
                                  "n=3,dim=192,hidden=64,gate=after"};
  for (std::size_t turn = 0; turn < kShapes.size() * twists.size(); ++turn) {
    const Twist& twist = twists[turn / kShapes.size()];
    TrimulCase test(kShapes[turn % kShapes.size()], 2);
    for (const char* operand : twist.operands) {
      std::transform(test[operand].begin(), test[operand].end(), test[operand].begin(),
                     twist.change);
    }
    EXPECT_LE(test.error(test.run(runtime())), 1)
        << twist.name << " " << test.problem().to_string();
  }
}

/// Takes `by` off a gate's bias, in every `stride`th channel, and has a layer's rows make up for
/// it.
void shut(TrimulCase& test, const std::string& gate, const std::string& layer, float by,
          std::size_t stride = 1) {
  std::vector<float>& biases = test[gate + ".bias"];
  std::vector<float>& weights = test[layer + ".weight"];
  for (std::size_t i = 0; i < biases.size(); i += stride) biases[i] -= by;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (i / (weights.size() / biases.size()) % stride == 0) weights[i] *= std::exp(by);
  }
}

double rms_error(const TrimulCase& test, const std::vector<float>& y) {
  const std::vector<double> exact = test.exact();
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    errors += (y[i] - exact[i]) * (y[i] - exact[i]);
    squares += exact[i] * exact[i];
  }
  return std::sqrt(errors / squares);
}

TEST_P(Trimul, NearlyShutGatesKeepTheirRelativeAccuracy) {
  for (const auto& [form, gate, allowed] :
       {std::tuple("dim=32,hidden=16,gate=before", "store", 3e-3),
        {"dim=32,hidden=16,gate=after", "store", 3e-3},
        {"dim=32,hidden=16,gate=after", "recompute", 3e-3},
        {"dim=64,hidden=64,gate=before", "store", 3e-3},
        {"dim=64,hidden=64,gate=after", "recompute", 3e-3},
        {"dim=32,hidden=16,gate=before,accuracy=full", "recompute", 2e-5},
        {"dim=32,hidden=16,gate=after,accuracy=full", "recompute", 2e-5}}) {
    for (const float by : {8.0F, 12.0F, 30.0F}) {
      TrimulCase test(fmt::format("n=9,{}", form), 6);
      shut(test, "left_gate", "left_proj", by);
      shut(test, "right_gate", "right_proj", by, 2);
      shut(test, "out_gate", "to_out", by);
      EXPECT_LT(rms_error(test, test.run(runtime(), {{"GATE", gate}})), allowed)
          << form << " " << gate << " " << by;
    }
  }
}

// As AlphaFold's gates start. The streamed front spreads a bias over its row's weights.
TEST_P(Trimul, GatesThatAreAllBias) {
  for (const float by : {-1e7F, -1.0F, 8.0F, 30.0F}) {
    TrimulCase test("n=9,dim=64,hidden=64,gate=after", 6);
    for (const std::string side : {"left", "right"}) {
      std::ranges::fill(test[side + "_gate.weight"], 0.0F);
      for (float& bias : test[side + "_gate.bias"]) bias -= by;
      for (float& weight : test[side + "_proj.weight"]) weight *= std::exp(std::max(by, 0.0F));
    }
    EXPECT_LT(rms_error(test, test.run(runtime())), 3e-3) << by;
  }
}

// No bound from the weights can foresee this, nor that the other sample opens them wide.
TEST_P(Trimul, GatesThatTheInputShuts) {
  constexpr std::size_t kDim = 32;
  TrimulCase test("batch=2,n=9,dim=32,hidden=16,gate=after", 7);
  const auto pattern = [](std::size_t i) { return i % 2 == 0 ? 1.0F : -1.0F; };
  test["norm.weight"].clear();
  test["norm.bias"].clear();
  std::vector<float>& x = test["x"];
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += (i < x.size() / 2 ? 3.0F : -3.0F) * pattern(i);
  for (const std::string side : {"left", "right"}) {
    for (std::size_t i = 0; i < kDim * 16; ++i) {
      test[side + "_gate.weight"][i] -= 12 * pattern(i) / kDim;
      test[side + "_proj.weight"][i] *= 1e5F;
    }
  }
  EXPECT_LT(rms_error(test, test.run(runtime())), 3e-3);
}

TEST_P(Trimul, GatesTooSteepForFp16AreStillSteps) {
  for (const char* form : {"dim=32,hidden=16,gate=before", "dim=64,hidden=64,gate=after",
                           "dim=32,hidden=16,gate=after,accuracy=full"}) {
    TrimulCase test(fmt::format("n=3,{}", form), 10);
    for (const char* gate : {"left_gate.weight", "right_gate.weight", "out_gate.weight"})
      for (float& weight : test[gate]) weight *= 1e7F;
    EXPECT_LE(test.error(test.run(runtime())), 1) << form;
  }
}

TEST_P(Trimul, TheSecondNormsWeightsMayHaveAnySize) {
  for (const float factor : {1e6F, 1e-8F}) {
    TrimulCase test("n=9,dim=32,hidden=16,gate=after", 11);
    for (const char* name : {"to_out_norm.weight", "to_out_norm.bias"})
      for (float& value : test[name]) value *= factor;
    for (float& weight : test["to_out.weight"]) weight /= factor;
    EXPECT_LE(test.error(test.run(runtime())), 1) << factor;
  }
}

TEST_P(Trimul, LinesWithAFaintMaskKeepTheirAccuracy) {
  constexpr int kSide = 35;
  for (const char* form : {"batch=2,dim=32,hidden=16", "dim=64,hidden=64,gate=after",
                           "dim=64,hidden=64,direction=incoming,workspace=1900000"}) {
    const TrimulCase plain(fmt::format("n={},{}", kSide, form), 12);
    TrimulCase spike = plain;
    std::ranges::fill(spike["mask"], 1.0F);
    spike["mask"].back() = 1e6F;
    EXPECT_LE(spike.error(spike.run(runtime())), 1) << form;
    // Their t runs from far above the norm's epsilon to far below it.
    TrimulCase graded = plain;
    const auto weight = [](std::size_t line) {
      return std::pow(0.1F, static_cast<float>(line % 7));
    };
    const bool is_incoming = std::string_view(form).find("incoming") != std::string_view::npos;
    for (std::size_t i = 0; i < graded["mask"].size(); ++i)
      graded["mask"][i] *= 1e3F * weight(is_incoming ? i % kSide : i / kSide % kSide);
    EXPECT_LE(graded.error(graded.run(runtime())), 1) << form;
  }
}

TEST_P(Trimul, NothingInOneSampleChangesAnother) {
  for (const char* form : {"gate=before", "gate=after,accuracy=full"}) {
    const TrimulCase plain(fmt::format("batch=3,n=19,dim=32,hidden=16,{}", form), 8);
    const std::vector<float> before = plain.run(runtime());
    for (const auto& [operand, factor] : {std::pair("mask", 1e5F),
                                          {"mask", 1e-5F},
                                          {"mask", 0.0F},
                                          {"mask", INFINITY},
                                          {"x", NAN}}) {
      TrimulCase test = plain;
      std::vector<float>& values = test[operand];
      for (std::size_t i = values.size() / 3; i < values.size() / 3 * 2; ++i) values[i] *= factor;
      const std::vector<float> after = test.run(runtime());
      for (std::size_t i = 0; i < after.size(); ++i)
        ASSERT_TRUE(i * 3 / after.size() == 1 || after[i] == before[i])
            << form << " " << operand << " times " << factor;
      EXPECT_TRUE(!std::isfinite(factor) || test.error(after) <= 1) << form << " " << factor;
    }
  }
}

TEST_P(Trimul, ANanInAGatesWeightsIsNotLost) {
  for (const char* form : {"dim=32,hidden=16,gate=before", "dim=32,hidden=16,gate=after",
                           "dim=64,hidden=64,gate=before", "dim=64,hidden=64,gate=after"}) {
    for (const char* weight : {"left_gate.weight", "right_gate.bias", "out_gate.weight"}) {
      TrimulCase test(fmt::format("n=5,{}", form), 9);
      test[weight][5] = NAN;
      const std::vector<float> y = test.run(runtime());
      const std::vector<double> exact = test.exact();
      for (std::size_t i = 0; i < y.size(); ++i)
        ASSERT_EQ(std::isnan(y[i]), std::isnan(exact[i])) << form << " " << weight << " " << i;
    }
  }
}

TEST_P(Trimul, PassesItsOwnChecksOnABatch) {
  EXPECT_TRUE(passes_checks(runtime(), "trimul", "batch=2,n=9,dim=32,hidden=16"));
}

TEST_P(Trimul, AbsentVectorsAreZerosAndOnes) {
  TrimulCase test("n=9,dim=32,hidden=16,gate=after,accuracy=full", 2);
  for (const Operand& operand : test.problem().op().operands(test.problem())) {
    if (operand.optional) test[operand.name].clear();
  }
  EXPECT_LE(test.error(test.run(runtime())), 1);
}

TEST_P(Trimul, WorksInPiecesUnderAWorkspaceLimit) {
  const DeviceInfo& info = device().info();
  for (const char* shape :
       {"batch=3,n=17,accuracy=full", "batch=2,n=35,direction=incoming,accuracy=full",
        "n=35,accuracy=full", "batch=2,n=35"}) {
    const std::string whole = fmt::format("{},dim=32,hidden=16,gate=after", shape);
    const Problem unlimited = trimul_problem(whole);
    i64 limit = unlimited.op()
                    .plan(unlimited, unlimited.op().default_config(unlimited, info), info)
                    .workspace_bytes();
    for (int cut = 0; cut < 2; ++cut) {
      TrimulCase test(fmt::format("{},workspace={}", whole, --limit), cut);
      // Each piece then has scales of its own.
      shut(test, "left_gate", "left_proj", 7);
      shut(test, "right_gate", "right_proj", 7);
      for (std::size_t i = 0; i < test["mask"].size() / 2; ++i) test["mask"][i] *= 2;
      const Plan plan = unlimited.op().plan(
          test.problem(), unlimited.op().default_config(test.problem(), info), info);
      ASSERT_LE(plan.workspace_bytes(), limit) << shape;
      EXPECT_LE(test.error(test.run(runtime(), plan)), 1) << shape << " in " << limit;
      limit = plan.workspace_bytes();
    }
  }
}

TEST_P(Trimul, ANanSpoilsOnlyWhatItShould) {
  for (const char* direction : {"outgoing", "incoming"}) {
    TrimulCase test(fmt::format("batch=2,n=7,dim=32,hidden=16,direction={}", direction), 3);
    test["mask"].clear();
    test["x"][std::size_t{2 * 7 + 6} * 32] = NAN;
    const std::vector<float> y = test.run(runtime());
    const std::vector<double> exact = test.exact();
    for (std::size_t i = 0; i < y.size(); ++i)
      ASSERT_EQ(std::isnan(y[i]), std::isnan(exact[i])) << i;
  }
}

TEST_P(Trimul, TheTunersReferenceIsRight) {
  for (const char* form : {"direction=incoming", "gate=after,residual=yes"}) {
    const TrimulCase test(fmt::format("batch=2,n=9,dim=40,hidden=24,{}", form), 4);
    const Plan plan =
        trimul_op::unfused_plan(trimul_op::Sizes(test.problem()), DType::f64, DType::f32);
    EXPECT_LT(test.error(test.run(runtime(), plan)), 1e-4) << form;
  }
}

void expect_all_checks_pass(Runtime& runtime, const std::string& shape, int repeats) {
  const Problem problem = trimul_problem(shape);
  Workbench workbench(runtime, problem);
  const Contender contender =
      workbench.bind(problem.op().default_config(problem, runtime.device().info()));
  for (int run = 0; run < workbench.check_count() * repeats; ++run) {
    ASSERT_EQ(workbench.verify(contender, run / repeats).problem, "") << shape;
  }
}

TEST_F(TrimulOnGpu, OffsetsPastTwoToThe31) {
  if (device().info().memory_bytes < i64{70} << 30) GTEST_SKIP() << "needs 70 GiB";
  expect_all_checks_pass(runtime(), "n=2944,dim=256,hidden=128", 1);
}

TEST_F(TrimulOnGpu, EveryHardInputInEveryForm) {
  int turn = 0;
  for (const char* gate : {"before", "after"}) {
    for (const char* type : {"f32", "bf16", "f16"}) {
      for (const char* accuracy : {"fast", "full"}) {
        for (const int n : {1, 7, 33, 101}) {
          ++turn;
          expect_all_checks_pass(
              runtime(),
              fmt::format(
                  "n={},dim=128,hidden=128,gate={},dtype={},accuracy={},direction={},packed={}", n,
                  gate, type, accuracy, turn % 2 == 0 ? "outgoing" : "incoming",
                  turn % 3 == 0 ? "yes" : "no"),
              1);
        }
      }
    }
  }
}

TEST_F(TrimulOnGpu, MorePlanesThanAGridHasLayers) {
  expect_all_checks_pass(runtime(), "batch=9000,n=3,dim=8,hidden=8", 1);
}

// A race between TMA and a busy load-store unit shows in a few runs of a hundred.
TEST_F(TrimulOnGpu, StaysRightUnderLoad) {
  expect_all_checks_pass(runtime(), "n=761,dim=384,hidden=128", 40);
}

}  // namespace
}  // namespace hone::test
