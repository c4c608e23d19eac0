#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <utility>

#include "device/cuda/context.hpp"
#include "system/shared_library.hpp"
#include "templates/qr/plan/blocked.hpp"
#include "tests/support/testbed.hpp"
#include "tuner/timing.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {
namespace {

using Qr = OnEachDevice;
HONE_ON_EACH_DEVICE(Qr);
using QrOnGpu = OnGpu;

/// LAPACK's own test matrices and its sorgqr, all column-major.
struct Lapack {
  static constexpr int kColumnMajor = 102;
  static constexpr int kTypes = 8;

  explicit Lapack(const SharedLibrary& library) {
    library.load(latms, "LAPACKE_slatms");
    library.load(orgqr, "LAPACKE_sorgqr");
  }

  /// As its slatb4 sets them: diagonal, upper, lower, three condition numbers, tiny and huge.
  void make(float* a, int m, int n, int type) {
    constexpr float kEps = 0x1p-23F;
    constexpr float kSmall = 0x1p-126F / kEps / 4;
    const float condition = type == 4 ? std::sqrt(0.1F / kEps) : type == 5 ? 0.1F / kEps : 2;
    std::vector<float> singular(std::min(m, n));
    ASSERT_EQ(latms(kColumnMajor, m, n, 'S', seed.data(), 'N', singular.data(), 3, condition,
                    type == 6   ? kSmall
                    : type == 7 ? 1 / kSmall
                                : 1,
                    type < 2 ? 0 : m - 1, type == 0 || type == 2 ? 0 : n - 1, 'N', a, m),
              0);
  }

  int (*latms)(int, int, int, char, int*, char, float*, int, float, float, int, int, char, float*,
               int) = nullptr;
  int (*orgqr)(int, int, int, int, float*, int, const float*) = nullptr;
  std::array<int, 4> seed = {1988, 1989, 1990, 1991};
};

/// The 1-norm of a matrix that is given element by element.
double norm_of(int rows, int columns, const std::function<double(int, int)>& element) {
  double norm = 0;
  for (int j = 0; j < columns; ++j) {
    double sum = 0;
    for (int i = 0; i < rows; ++i) sum += std::abs(element(i, j));
    norm = sum <= norm ? norm : sum;
  }
  return norm;
}

/// LAPACK's two test ratios for a complete Q, with R in the upper triangle of `h`.
void expect_lapacks_ratios(const float* a, const float* q, const float* h, int m, int n) {
  const auto from_q = [&](int i, const float* column) {
    return std::inner_product(q + i * m, q + i * m + m, column, 0.0, std::plus(),
                              std::multiplies<double>());
  };
  const double unit = 30 * m * 0x1p-24;
  const double residual = norm_of(
      m, n, [&](int i, int j) { return (i <= j ? h[j * m + i] : 0) - from_q(i, a + j * m); });
  EXPECT_LE(residual, unit * norm_of(m, n, [&](int i, int j) { return a[j * m + i]; }));
  EXPECT_LE(norm_of(m, m, [&](int i, int j) { return (i == j ? 1 : 0) - from_q(i, q + j * m); }),
            unit);
}

void check_lapacks_types(Runtime& runtime, Lapack& lapack, int m, int n) {
  const int k = std::min(m, n);
  const auto floats = [&](int count) { return std::vector<float>(Lapack::kTypes * count, NAN); };
  std::vector<float> a(Lapack::kTypes * m * n);
  for (int type = 0; type < Lapack::kTypes && k > 0; ++type)
    lapack.make(&a[type * m * n], m, n, type);
  std::vector<float> h = floats(m * n);
  std::vector<float> tau = floats(k);
  std::vector<float> thin = floats(m * k);
  std::vector<float> q = floats(m * m);
  std::vector<float> r = floats(m * n);
  const auto run = [&](const char* op, const char* more, std::vector<Argument> operands) {
    runtime
        .prepare(Problem::parse(
            find_op(op), fmt::format("batch=8,m={},n={},layout=column_major,{}", m, n, more)))
        ->run(operands, {});
  };
  run("geqrf", "", {h.data(), tau.data(), a.data()});
  run("orgqr", "", {thin.data(), h.data(), tau.data()});
  run("qr", "mode=complete", {q.data(), r.data(), a.data()});

  for (int type = 0; type < Lapack::kTypes && m > 0; ++type) {
    SCOPED_TRACE(fmt::format("{} by {}, type {}", m, n, type + 1));
    const int at = type * m * n;
    expect_lapacks_ratios(a.data() + at, &q[type * m * m], r.data() + at, m, n);
    std::vector<float> theirs(m * m);
    std::copy_n(h.data() + at, m * k, theirs.begin());
    ASSERT_EQ(lapack.orgqr(Lapack::kColumnMajor, m, m, k, theirs.data(), m, tau.data() + type * k),
              0);
    expect_lapacks_ratios(a.data() + at, theirs.data(), h.data() + at, m, n);
    EXPECT_LE(
        norm_of(m, k,
                [&](int i, int j) { return thin[(type * k + j) * m + i] - theirs[j * m + i]; }),
        30 * m * 0x1p-24);
  }
}

TEST(QrOnHost, PassesLapacksSizesAndTypesAndLapackTakesItsFactors) {
  const std::optional<SharedLibrary> library = SharedLibrary::open("liblapacke.so.3");
  if (!library) GTEST_SKIP() << "needs LAPACKE";
  Lapack lapack(*library);
  for (const int m : {0, 1, 2, 3, 5, 10, 50}) {
    for (const int n : {0, 1, 2, 3, 5, 10, 50})
      check_lapacks_types(runtime_for(DeviceId::host()), lapack, m, n);
  }
  check_lapacks_types(runtime_for(DeviceId::host()), lapack, 81, 81);  // Too large for Tiny.
}

TEST_P(Qr, EveryFamilyInPlaceWithGaps) {
  EXPECT_TRUE(passes_checks(runtime(), "geqrf",
                            "batch=2,m=67,n=100,leading=105,stride=7500,output=in_place"));
}

TEST_P(Qr, EveryFamilyInACluster) {
  if (!device().info().has_clusters()) GTEST_SKIP() << "needs sm_90";
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=200,n=37", {{"HELD", 2}, {"CLUSTER", 2}}));
}

// Batches end within a warp, and sizes within their classes.
TEST_P(Qr, TinyWithALaneForEachMatrix) {
  const Config lone = {{"ROW_LANES", 1}, {"COLUMN_LANES", 1}, {"WARPS", 2}};
  EXPECT_TRUE(passes_checks(runtime(), "geqrf",
                            "batch=70,m=3,n=3,leading=5,stride=17,output=in_place", lone));
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=33,m=4,n=2,mode=complete", lone));
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=5,m=2,n=4,mode=r", lone));
}

TEST_P(Qr, TinyInGroupsOfLanes) {
  const auto lanes = [](int rows, int columns) {
    return Config{{"ROW_LANES", rows}, {"COLUMN_LANES", columns}};
  };
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=5,m=11,n=10", lanes(2, 4)));
  EXPECT_TRUE(passes_checks(runtime(), "orgqr", "batch=5,m=12,n=9,k=6,leading=10", lanes(2, 4)));
  EXPECT_TRUE(passes_checks(runtime(), "geqrf", "batch=3,m=70,n=3,layout=column_major,leading=71",
                            lanes(16, 1)));
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=3,m=5,n=37", lanes(1, 16)));
}

TEST_P(Qr, TinyInABlock) {
  const auto lanes = [](int rows, int columns) {
    return Config{{"ROW_LANES", rows}, {"COLUMN_LANES", columns}};
  };
  EXPECT_TRUE(passes_checks(runtime(), "geqrf", "batch=2,m=35,n=37,leading=38,output=in_place",
                            lanes(8, 8)));
  EXPECT_TRUE(passes_checks(runtime(), "qr",
                            "m=37,n=34,mode=complete,layout=column_major,dtype=f64", lanes(8, 16)));
}

TEST_P(Qr, TooTallForRegisters) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=8300,n=10", {}, is_host() ? 2 : 100));
  if (is_host()) return;
  EXPECT_TRUE(passes_checks(runtime(), "geqrf", "batch=2,m=9000,n=150,layout=column_major"));
  EXPECT_TRUE(passes_checks(runtime(), "orgqr", "m=9000,n=40,k=33"));
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=9000,n=40,mode=r"));
}

/// Runs the checks that judge row by row, which come last.
void expect_accurate_rows(Runtime& runtime, const char* op, const char* shape,
                          const Config& changes = {}) {
  const Problem problem = Problem::parse(find_op(op), shape);
  const DeviceInfo& device = runtime.device().info();
  Workbench workbench(runtime, problem);
  const Contender contender =
      workbench.bind(problem.op()
                         .space(problem, device)
                         .complete(changes, problem.op().default_config(problem, device)));
  const std::vector<Check> checks = problem.op().checks(problem);
  for (int check = workbench.check_count() - 3; check < workbench.check_count(); ++check) {
    ASSERT_NE(checks[check].name.find("rows"), std::string::npos);
    EXPECT_EQ(workbench.verify(contender, check).problem, "") << op << " " << shape;
  }
}

TEST_P(Qr, SmallRowsStayAccurate) {
  expect_accurate_rows(runtime(), "orgqr", "m=100,n=70,layout=column_major", {{"HELD", 3}});
  expect_accurate_rows(runtime(), "orgqr", "batch=9,m=5,n=3");
  expect_accurate_rows(runtime(), "geqrf", "m=230,n=30");
  expect_accurate_rows(runtime(), "geqrf", "m=8300,n=9");
  if (device().info().has_clusters())
    expect_accurate_rows(runtime(), "orgqr", "m=128,n=52", {{"HELD", 1}, {"CLUSTER", 2}});
}

/// Every family, with the plan of a GPU whose strips end at 512 rows, so that small matrices reach
/// the blocked method. It has the SMs of the runtime's device, and that one's values of UPDATE.
void expect_blocked(Runtime& runtime, const char* op, const std::string& shape,
                    const Config& changes = {}, int most_checks = 100) {
  const Problem problem = Problem::parse(find_op(op), shape);
  const DeviceInfo& real = runtime.device().info();
  DeviceInfo device = DeviceInfo::typical("sm_86");
  device.sm_count = real.sm_count;
  const Config config = qr_op::Blocked::space(problem.type("dtype"), real)
                            .complete(changes, problem.op().default_config(problem, device));
  ASSERT_TRUE(config.contains("BLOCK")) << shape;
  Workbench workbench(runtime, problem);
  const Contender contender = workbench.bind(problem.op().plan(problem, config, device));
  for (int check = 0; check < std::min(workbench.check_count(), most_checks); ++check)
    EXPECT_EQ(workbench.verify(contender, check).problem, "") << op << " " << shape;
}

TEST_P(Qr, BlockedOnePanelInATree) {
  expect_blocked(runtime(), "qr", "m=900,n=17", {{"WARPS", 4}});
}

TEST_P(Qr, BlockedWithATail) { expect_blocked(runtime(), "qr", "m=520,n=36"); }

// Q overwrites the reflectors that it is made from.
TEST_P(Qr, BlockedFormsANarrowQInPlace) {
  const int checks = is_host() ? 1 : 100;
  expect_blocked(runtime(), "qr", "m=601,n=36", {{"TAIL", "none"}}, checks);
  expect_blocked(runtime(), "qr", "batch=2,m=580,n=50,layout=column_major", {{"TAIL", "none"}},
                 checks);
}

// Rows, columns and reflectors all end within a tile, and each block of the grid takes several.
TEST_P(Qr, BlockedByWgmma) {
  if (!device().info().has_wgmma()) GTEST_SKIP() << "needs sm_90";
  const Config wgmma = {{"UPDATE", "wgmma"}, {"TAIL", "none"}, {"BLOCK", 128}};
  expect_blocked(runtime(), "orgqr", "m=521,n=135,k=69", wgmma, is_host() ? 1 : 100);
  expect_blocked(runtime(), "qr", "batch=2,m=516,n=68,layout=column_major", wgmma,
                 is_host() ? 1 : 100);
}

TEST_P(Qr, BlockedInDoubles) {
  expect_blocked(runtime(), "geqrf", "m=131,n=67,leading=69,output=in_place,dtype=f64",
                 {{"BLOCK", 64}, {"WARPS", 4}, {"UPDATE", "mma"}});
  expect_blocked(runtime(), "qr", "batch=2,m=35,n=330,layout=column_major,dtype=f64");
}

TEST_P(Qr, BlockedWithPartsOfKByCublas) {
  expect_blocked(runtime(), "orgqr", "m=601,n=35,dtype=f64");
}

TEST_P(Qr, TinyInDoubles) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=5,m=11,n=10,dtype=f64"));
  EXPECT_TRUE(passes_checks(runtime(), "orgqr", "batch=5,m=12,n=9,k=6,dtype=f64"));
}

// Each matrix alone needs several times its size, so these take turns.
TEST_F(QrOnGpu, BlockedInRounds) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=401,n=140,dtype=f64"));
}

TEST_F(QrOnGpu, BlockedInEveryModeTypeAndLayout) {
  const Config single = {{"UPDATE", device().info().has_wgmma() ? "wgmma" : "mma"}};
  for (const std::string_view kind :
       {"", "dtype=f64", "layout=column_major", "layout=column_major,dtype=f64"}) {
    for (const auto& [op, shape] : {std::pair("qr", "batch=3,m=1100,n=1000"),
                                    {"qr", "m=701,n=333,mode=complete"},
                                    {"qr", "m=3000,n=200,mode=r"},
                                    {"geqrf", "batch=2,m=601,n=803"},
                                    {"orgqr", "batch=2,m=700,n=400,k=301"}})
      expect_blocked(runtime(), op, fmt::format("{},{}", shape, kind),
                     kind.ends_with("f64") ? Config{} : single);
  }
}

TEST_F(QrOnGpu, BlockedWithEachValueOfEachParameter) {
  for (const char* shape : {"m=1500,n=600", "m=1500,n=600,dtype=f64"}) {
    const Problem problem = Problem::parse(find_op("qr"), shape);
    const DeviceInfo small = DeviceInfo::typical("sm_86");
    const Space space = qr_op::Blocked::space(problem.type("dtype"), device().info());
    for (const Parameter& parameter : space.parameters) {
      for (const Value& value : parameter.values) {
        Config config = problem.op().default_config(problem, small);
        if (std::exchange(config[parameter.name], value) != value && space.contains(config))
          expect_blocked(runtime(), "qr", shape, config);
      }
    }
  }
}

// Enough columns for a warp to solve for several, and enough rows for the longest parts of K.
TEST_F(QrOnGpu, BlockedInItsWidestBlocks) {
  for (const char* type : {"f32", "f64"}) {
    EXPECT_TRUE(passes_checks(runtime(), "qr", fmt::format("m=9001,n=4501,dtype={}", type)));
  }
}

// With no clusters and no wgmma, whatever this GPU has.
TEST_F(QrOnGpu, ThePlanOfAnA100BeatsCusolver) {
  DeviceInfo a100 = DeviceInfo::typical("sm_80");
  a100.sm_count = device().info().sm_count;
  for (const char* shape : {"n=1024", "n=3072", "n=8192", "m=14336,n=256"}) {
    const Problem problem = Problem::parse(find_op("qr"), shape);
    const Op& op = problem.op();
    Workbench workbench(runtime(), problem);
    const Contender ours = workbench.bind(op.plan(problem, op.default_config(problem, a100), a100));
    ASSERT_EQ(workbench.verify(ours, 0).problem, "") << shape;
    const Contender theirs = workbench.bind(op.baselines(problem).front().plan);
    const auto time_us = [&](const Contender& contender) {
      return median({workbench.single_call_us(contender), workbench.single_call_us(contender),
                     workbench.single_call_us(contender)});
    };
    const double our_us = time_us(ours), their_us = time_us(theirs);
    fmt::print("{}: {:.0f} us, and cuSOLVER {:.0f}\n", shape, our_us, their_us);
    EXPECT_LT(our_us, their_us) << shape;
  }
}

// Small enough for compute-sanitizer.
TEST_F(QrOnGpu, OneTallMatrix) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "m=8300,n=40", {}, 1));
}

using QrRagged = testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(Gpu, QrRagged, testing::Values(1, 2, 31, 33, 100, 257, 1000));

TEST_P(QrRagged, EveryFamily) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  for (const auto& [op, n] : {std::pair("geqrf", GetParam()),
                              {"orgqr", GetParam()},
                              {"qr", GetParam()},
                              {"qr", 33},
                              {"geqrf", 257}}) {
    EXPECT_TRUE(passes_checks(runtime_for(DeviceId::cuda()), op,
                              fmt::format("batch=5,m={},n={}", GetParam(), n)));
  }
}

TEST_F(QrOnGpu, TheTallestNarrowMatricesOfOneBlock) {
  EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=3,m=2047,n=7"));
  EXPECT_TRUE(passes_checks(runtime(), "geqrf", "m=1536,n=16,layout=column_major"));
}

TEST_F(QrOnGpu, AHugeBatch) { EXPECT_TRUE(passes_checks(runtime(), "qr", "batch=70000,m=5,n=3")); }

TEST_F(QrOnGpu, EveryGroupOfLanesForTinyMatrices) {
  for (const auto& [op, shape] : {std::pair("qr", "batch=301,m=31,n=30"),
                                  {"geqrf", "batch=301,m=7,n=8,layout=column_major"},
                                  {"orgqr", "batch=301,m=18,n=13"}}) {
    const Problem problem = Problem::parse(find_op(op), shape);
    const Space space = problem.op().space(problem, device().info());
    for (int rows = 1; rows <= 32; rows *= 2) {
      for (int columns = 1; columns <= 32; columns *= 2) {
        const Config config = {{"ROW_LANES", rows}, {"COLUMN_LANES", columns}, {"WARPS", 4}};
        if (!space.contains(config)) continue;
        EXPECT_TRUE(passes_checks(runtime(), op, shape, config));
      }
    }
  }
}

TEST_F(QrOnGpu, EveryBlockOfLanesForTinyMatrices) {
  for (const auto& [op, shape] : {std::pair("qr", "batch=301,m=47,n=45"),
                                  {"geqrf", "batch=3,m=170,n=161,layout=column_major"},
                                  {"orgqr", "batch=301,m=100,n=40,dtype=f64"}}) {
    const Problem problem = Problem::parse(find_op(op), shape);
    const Space space = problem.op().space(problem, device().info());
    for (const auto& [rows, columns] : {std::pair(4, 16), {8, 16}, {16, 16}, {32, 4}, {4, 64}}) {
      const Config config = {{"ROW_LANES", rows}, {"COLUMN_LANES", columns}, {"WARPS", 1}};
      if (!space.contains(config)) continue;
      EXPECT_TRUE(passes_checks(runtime(), op, shape, config));
    }
  }
}

TEST_F(QrOnGpu, FinishesBesideAStreamThatHoldsMostSms) {
  const cuda::ContextScope scope{cuda::Home(0)};
  const auto sources = test_sources(
      {{"hog.cu",
        R"(__global__ void hog() { for (const long long start = clock64(); clock64() - start < 2'000'000'000;) {} })"}});
  Plan hog;
  hog.add("", Launch{.kernel = {sources, "hog.cu", "hog"},
                     .grid = {device().info().sm_count - 3},
                     .block = {32},
                     .shared_bytes = device().info().shared_bytes_per_block});
  const auto hogging = runtime().bind(hog, {});
  const auto routine = runtime().prepare(Problem::parse(find_op("geqrf"), "batch=8,n=512"));
  std::vector<float> values(8 << 18);
  std::generate(values.begin(), values.end(), std::mt19937(1));
  const Array a(device(), values), alone(device(), values), beside(device(), values),
      tau(device(), values);
  routine->run(std::array<Argument, 3>{alone.data(), tau.data(), a.data()}, {});
  device().synchronize();

  CUstream created = nullptr;
  cuda::check(cuda::driver().stream_create(&created, CU_STREAM_NON_BLOCKING), "create a stream");
  const cuda::OwnedStream stream(created);
  hogging->run({}, created);
  routine->run(std::array<Argument, 3>{beside.data(), tau.data(), a.data()}, {});
  EXPECT_TRUE(beside.read<float>() == alone.read<float>());
}

}  // namespace
}  // namespace hone::test
