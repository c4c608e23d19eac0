#include "runtime/code_digest.hpp"

#include "runtime/selection.hpp"
#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class CodeDigest : public testing::Test {
 protected:
  std::string of(const std::string& file, const std::string& entry, const std::string& source,
                 i64 blocks = 1) {
    const auto tree = std::make_shared<SourceTree>(std::vector<SourceTree::File>{{file, source}});
    Plan plan;
    plan.add(
        entry,
        Launch{
            .kernel = {tree, file, entry}, .grid = {blocks}, .block = {32}, .arguments = {Ref{0}}});
    return code_digest(plan, kernels);
  }

  static std::string lookup(const char* table, const char* factor) {
    return fmt::format(
        "__constant__ float table[2] = {{{}}};\n"
        "__global__ void scale(float* y) {{ y[threadIdx.x] *= {} * table[threadIdx.x % 2]; }}",
        table, factor);
  }

  DeviceInfo gpu = DeviceInfo::typical("sm_90a");
  KernelStore kernels{gpu, nullptr};
};

TEST_F(CodeDigest, IgnoresCommentsNamesPathsAndOtherKernels) {
  EXPECT_EQ(of("a.cu", "scale", lookup("1, 2", "3")), of("moved/b.cu", "ops::multiply", R"(
    namespace ops {
    constexpr int kUnused = 7;
    __constant__ float weights[2] = {1, 2};
    __global__ void clear(int* counts) { counts[blockIdx.x] = 0; }
    // A comment.
    __global__ void multiply(float* values) {
      values[threadIdx.x] *= 3 * weights[threadIdx.x % 2];
    }
    })"));
}

TEST_F(CodeDigest, FollowsTheInstructionsTheConstantsAndThePlan) {
  const std::string first = of("a.cu", "scale", lookup("1, 2", "3"));
  EXPECT_NE(first, of("a.cu", "scale", lookup("1, 2", "5")));
  EXPECT_NE(first, of("a.cu", "scale", lookup("1, 4", "3")));
  EXPECT_NE(first, of("a.cu", "scale", lookup("1, 2", "3"), 2));
}

TEST_F(CodeDigest, KeepsAResultFreshWhoseSourcesChanged) {
  const Op& op = builtin_ops().at("rwkv7.act_tanh");
  const Problem problem = op.suite("small").front();
  const Freshness freshness = freshness_for(gpu, kernels.compiler_version(), &kernels);
  Result result{result_key(problem, gpu), op.default_config(problem, gpu), 1};
  result.provenance = freshness.provenance(problem, result.config);
  result.provenance.sources = "earlier";
  EXPECT_NE(freshness.why_stale(problem, result), std::nullopt);
  result.code = "other";
  EXPECT_NE(freshness.why_stale(problem, result), std::nullopt);
  result.code = freshness.code(problem, result.config);

  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "cache.db";
  Cache(path).store_result(result);
  const auto origin = [&](bool is_frozen) {
    Layers layers({.cache = path, .frozen = is_frozen});
    KernelStore store(gpu, &layers);
    return choose_config(problem, layers, freshness_for(gpu, store.compiler_version(), &store))
        .choice.origin;
  };
  // A frozen process can tell only once the cache has the new binary.
  EXPECT_EQ(origin(true), Origin::stale);
  EXPECT_EQ(origin(false), Origin::tuned);
  EXPECT_EQ(origin(true), Origin::tuned);
}

}  // namespace
}  // namespace hone::test
