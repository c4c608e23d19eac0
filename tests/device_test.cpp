#include <numeric>
#include <random>

#include "core/half_floats.hpp"
#include "tests/support/chain_plan.hpp"

namespace hone::test {
namespace {

using PlainCuda = OnEachDevice;
HONE_ON_EACH_DEVICE(PlainCuda);
using Plans = OnEachDevice;
HONE_ON_EACH_DEVICE(Plans);

Launch plain(const char* entry, Dim3 grid, Dim3 block, std::vector<KernelArgument> arguments) {
  return {.kernel = {test_sources(), "plain_cuda.cu", entry},
          .grid = grid,
          .block = block,
          .arguments = std::move(arguments)};
}

std::vector<int> counting(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_P(PlainCuda, StaticSharedMemoryInTwoDimensions) {
  const Array out(device(), counting(24 * 24));
  run_work(runtime(), plain("transpose", {3, 3}, {8, 8}, {Ref{0}, Ref{1}, 24}),
           {out, {device(), counting(24 * 24)}});
  const std::vector<int> values = out.read<int>();
  for (int i = 0; i < 24 * 24; ++i) ASSERT_EQ(values[i], i % 24 * 24 + i / 24);
}

TEST_P(PlainCuda, DynamicSharedMemoryAndAtomics) {
  const Array out(device(), std::vector<int>(3));
  Launch launch = plain("summarise", {5}, {96}, {Ref{0}, Ref{1}});
  launch.shared_bytes = 12;
  run_work(runtime(), launch, {out, {device(), counting(480)}});
  EXPECT_EQ(out.read<int>(), (std::vector{479 * 480 / 2, 479, 240}));
}

TEST_P(PlainCuda, ShufflesAndVotes) {
  const Array out(device(), counting(11 * 32));
  run_work(runtime(), plain("warp_operations", {}, {32}, {Ref{0}}), {out});
  std::vector<unsigned> expected;
  for (unsigned lane = 0; lane < 32; ++lane) {
    expected.insert(expected.end(),
                    {lane / 8 * 8 + 3, lane % 16 < 2 ? lane : lane - 2,
                     lane % 4 == 0 ? lane + 3 : lane, lane ^ 5U, 0xAAAAAAAAU, 2U,
                     0xFFU << (lane / 8 * 8), lane < 16 ? 120U : 31U, 64U, 95U, 32U});
  }
  EXPECT_EQ(out.read<unsigned>(), expected);
}

TEST_P(PlainCuda, HalfAndBfloat16) {
  const Array values(device(), std::vector<float>{1.01F, 0, 0, 0});
  run_work(runtime(), plain("halves", {}, {}, {Ref{0}}), {values});
  EXPECT_EQ(values.read<float>(), (std::vector<float>{1 + 10.0F / 1024, 1 + 1.0F / 128, 6, 2}));
}

TEST_P(PlainCuda, SpinningOnAnotherWarpEnds) {
  const Array out(device(), std::vector<int>(1));
  run_work(runtime(), plain("hand_over", {8}, {64}, {Ref{0}}), {out});
  EXPECT_EQ(out.read<int>(), std::vector{7});
}

TEST_P(Plans, ALongOneWithBranchesFollowsItsArguments) {
  const auto executable = runtime().bind(ChainPlan::plan(), ChainPlan::operands());
  // More workspaces than there are graphs kept.
  std::vector<std::shared_ptr<void>> workspaces = {nullptr};
  for (int i = 0; i < (is_host() ? 1 : 20); ++i)
    workspaces.push_back(device().allocate(ChainPlan::plan().workspace_bytes()));
  for (int call = 0; call < 2 * std::ssize(workspaces); ++call) {
    const Array in(device(), std::vector(ChainPlan::kWidth, call + 1));
    const Array out(device(), std::vector(ChainPlan::kWidth, 0));
    const std::array<Argument, 3> arguments = {out.data(), in.data(), Argument::scalar(call)};
    executable->run({arguments, workspaces[call % workspaces.size()].get()}, nullptr);
    ASSERT_EQ(out.read<int>(), ChainPlan::expected(call + 1, call));
  }
}

TEST_P(Plans, IllegalLaunchesAreNamed) {
  const auto refuses = [&](const Launch& launch, const char* reason) {
    return fails_with(
        [&] {
          run_work(runtime(), launch, {{device(), counting(1)}});
        },
        ErrorKind::launch, {"hand_over", reason});
  };
  Launch greedy = plain("hand_over", {}, {}, {Ref{0}});
  greedy.shared_bytes = 300'000;
  EXPECT_TRUE(refuses(greedy, "shared memory"));
  EXPECT_TRUE(refuses(plain("hand_over", {}, {64, 32}, {Ref{0}}), "1024 threads"));
  EXPECT_TRUE(refuses(plain("hand_over", {1, 70'000}, {}, {Ref{0}}), "65535"));
  EXPECT_TRUE(refuses(plain("hand_over", {}, {}, {1}), "argument 1 has 4 bytes"));
}

TEST_P(Plans, TooLittleMemoryIsNamed) {
  EXPECT_TRUE(fails_with([&] { device().allocate(i64{1} << 46); }, ErrorKind::out_of_memory,
                         {"64.0 TiB", "smaller shape"}));
}

Array array_of(Device& device, DType type, const std::vector<double>& values) {
  if (type == DType::f64) return {device, values};
  if (type == DType::f32) return {device, std::vector<float>(values.begin(), values.end())};
  std::vector<std::uint16_t> bits;
  bits.reserve(values.size());
  for (const double value : values)
    bits.push_back((type == DType::f16 ? narrow_f16 : narrow_bf16)(static_cast<float>(value)));
  return {device, bits};
}

std::vector<double> plain_product(const Gemm& gemm,
                                  const std::array<std::vector<double>, 3>& values) {
  const auto index = [](const Matrices& m, i64 item, i64 row, i64 column) {
    return item * m.batch_stride +
           (m.transposed ? column * m.row_stride + row : row * m.row_stride + column);
  };
  std::vector<double> c = values[2];
  for (i64 at = 0; at < gemm.batch * gemm.m * gemm.n; ++at) {
    const i64 item = at / gemm.n / gemm.m;
    const i64 row = at / gemm.n % gemm.m;
    double sum = 0;
    for (i64 k = 0; k < gemm.k; ++k)
      sum +=
          values[0][index(gemm.a, item, row, k)] * values[1][index(gemm.b, item, k, at % gemm.n)];
    double& element = c[index(gemm.c, item, row, at % gemm.n)];
    element = gemm.alpha * sum + gemm.beta * element;
  }
  return c;
}

// The values are small integers, so every type holds the exact result.
TEST_P(Plans, GemmsOfEveryTypeAndLayoutAreExact) {
  std::mt19937 random(2);
  for (int round = 0; round < 17; ++round) {
    const DType type = std::array{DType::f16, DType::bf16, DType::f32, DType::f64}[round % 4];
    const bool is_huge_batch = round == 16;
    const i64 stride = is_huge_batch ? 2 : 8;
    const auto size = [&] { return static_cast<i64>(1 + random() % stride); };
    const auto matrices = [&](int operand, bool transposed) {
      return Matrices{{operand}, type, stride, stride * stride, transposed};
    };
    const Gemm gemm{size(),
                    size(),
                    size(),
                    is_huge_batch ? 70'000 : 3,
                    matrices(0, (round & 4) != 0),
                    matrices(1, (round & 8) != 0),
                    matrices(2, round % 3 == 0),
                    2,
                    -1};
    std::array<std::vector<double>, 3> values;
    std::vector<Array> arrays;
    for (std::vector<double>& matrix : values) {
      matrix.resize(gemm.batch * stride * stride);
      for (double& value : matrix) value = static_cast<double>(1 + random() % 3);
      arrays.push_back(array_of(device(), type, matrix));
    }
    run_work(runtime(), gemm, arrays);
    EXPECT_TRUE(arrays[2].read<char>() ==
                array_of(device(), type, plain_product(gemm, values)).read<char>())
        << "round " << round;
  }
}

}  // namespace
}  // namespace hone::test
