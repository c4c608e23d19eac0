// Holds approximate instructions to the manuals' bounds. The host device must also come near them.

#include <fmt/format.h>

#include <cmath>

#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

constexpr double kUlp = 0x1p-23;  // The most that one is, as a share of its number.

struct Approximation {
  const char* call;
  double (*exact)(double);
  double relative;
  double absolute = 0;
  float least = -3;
  float most = 3;
};

// An error in ulps counts from the rounded result, which adds a half.
const Approximation kApproximations[] = {
    {"hone::fast_tanh(x)", std::tanh, 0x1p-11, 0, -12, 12},
    {"hone::fast_exp2(x)", std::exp2, 2.5 * kUlp},
    {"hone::fast_reciprocal(x)", [](double x) { return 1 / x; }, 1.5 * kUlp},
    {"hone::fast_rsqrt(x)", [](double x) { return 1 / std::sqrt(x); }, std::exp2(-22.9), 0, 0, 9},
    {"rsqrtf(x)", [](double x) { return 1 / std::sqrt(x); }, 2.5 * kUlp, 0, 0, 9},
    {"__fdividef(3, x)", [](double x) { return 3 / x; }, 2.5 * kUlp},
    {"__expf(x)", std::exp, 13.5 * kUlp, 0, -10, -9.5F},
    {"__logf(x)", std::log, 0, std::exp2(-21.41), 0.5F, 2},
    {"__log2f(x)", std::log2, 2.5 * kUlp, 0, 2, 99},
    {"__sinf(x)", std::sin, 0, std::exp2(-21.41)},
    {"__cosf(x)", std::cos, 0, std::exp2(-21.19)},
};

using Approximations = OnEachDevice;
HONE_ON_EACH_DEVICE(Approximations);

TEST_P(Approximations, AreAsInexactAsTheManualsAllow) {
  constexpr int kCount = 1024;
  std::string source = "#include \"common/primitives.cuh\"\n";
  source += "extern \"C\" __global__ void approximate(float* values) {\n";
  source += "  float x; values += blockIdx.x * blockDim.x + threadIdx.x;\n";
  std::vector<float> arguments;
  for (const Approximation& function : kApproximations) {
    source += fmt::format("  x = *values; *values = {}; values += {};\n", function.call, kCount);
    const float step = (function.most - function.least) / kCount;
    for (int i = 0; i < kCount; ++i)
      arguments.push_back(function.least + step * (static_cast<float>(i) + 0.37F));
  }
  const Array values(device(), arguments);
  run_work(runtime(),
           Launch{.kernel = {test_sources({{"approximate.cu", source + "}\n"}}), "approximate.cu",
                             "approximate"},
                  .grid = {kCount / 128},
                  .block = {128},
                  .arguments = {Ref{0}}},
           {values});

  const std::vector<float> results = values.read<float>();
  std::size_t at = 0;
  for (const Approximation& function : kApproximations) {
    double worst = 0;
    for (int i = 0; i < kCount; ++i, ++at) {
      const double exact = function.exact(arguments[at]);
      const double allowed = function.absolute + function.relative * std::abs(exact);
      const double share = std::abs(results[at] - exact) / allowed;
      ASSERT_LE(share, 1) << function.call << " at " << arguments[at];
      worst = std::max(worst, share);
    }
    EXPECT_TRUE(!is_host() || worst > 0.75) << function.call << " uses only " << worst;
  }
}

}  // namespace
}  // namespace hone::test
