#include "compiler/cuda_compiler.hpp"
#include "compiler/host_compiler.hpp"
#include "compiler/nvrtc_api.hpp"
#include "device/cuda/cublas_api.hpp"
#include "tests/support/testbed.hpp"

#if __has_include(<cublasLt.h>) && __has_include(<nv/target>)
#include <cublasLt.h>
#define HONE_HAS_CUBLAS_HEADER
#endif

namespace hone::test {
namespace {

Kernel inline_kernel(const std::string& source, Config constants = {}) {
  return {test_sources({{"inline.cu", source}}), "inline.cu", "k", std::move(constants)};
}

const char* const kSpiller = R"(
extern "C" __global__ void __launch_bounds__(1024) k(volatile float* data) {
  __shared__ float tile[100];
  float held[HELD];
  tile[threadIdx.x] = data[0];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < HELD; ++i) held[i] = data[i];
#pragma unroll
  for (int i = 0; i < HELD; ++i) data[i] = held[HELD - 1 - i] + tile[0];
})";

TEST(Nvrtc, ReportsResources) {
  const CudaCompiler compiler("sm_80");
  const Binary small = compiler.compile(inline_kernel(kSpiller, {{"HELD", 4}}), {});
  const Binary large = compiler.compile(inline_kernel(kSpiller, {{"HELD", 100}}), {});
  EXPECT_TRUE(small.image.starts_with("\177ELF"));
  EXPECT_EQ(small.resources.static_shared_bytes, 400);
  EXPECT_EQ(small.resources.spill_bytes, 0);
  EXPECT_GT(large.resources.registers, small.resources.registers);
  EXPECT_GT(large.resources.spill_bytes, 0);
}

TEST(Compilers, ErrorsCarryTheLog) {
  for (const char* target : {"sm_90a", "host"}) {
    const auto compiler = make_compiler(DeviceInfo::typical(target));
    const auto compile = [&](const char* source) {
      return [&, source] { compiler->compile(inline_kernel(source), {}); };
    };
    EXPECT_TRUE(fails_with(compile("\nextern \"C\" __global__ void k() { mystery(); }"),
                           ErrorKind::compile, {"inline.cu", "mystery"}));
    EXPECT_TRUE(fails_with(compile("extern \"C\" __global__ void other() {}"), ErrorKind::compile));
  }
}

TEST(Compilers, GiveUpAtTheDeadline) {
  for (const char* target : {"sm_90a", "host"}) {
    const auto compiler = make_compiler(DeviceInfo::typical(target));
    if (target != std::string_view("host") && NvrtcApi::get(90).set_flow_callback == nullptr)
      continue;
    EXPECT_TRUE(fails_with(
        [&] {
          compiler->compile(inline_kernel(kSpiller, {{"HELD", 2000}}), Deadline(Seconds(0.001)));
        },
        ErrorKind::timeout));
  }
}

TEST(Compilers, KeyCoversConstantsAndTarget) {
  const auto key = [](const char* target, int held) {
    return make_compiler(DeviceInfo::typical(target))
        ->key(inline_kernel(kSpiller, {{"HELD", held}}));
  };
  EXPECT_EQ(key("sm_80", 1), key("sm_80", 1));
  EXPECT_NE(key("sm_80", 1), key("sm_80", 2));
  EXPECT_NE(key("sm_80", 1), key("sm_86", 1));
  EXPECT_NE(key("host", 1), key("host", 2));
}

TEST(HostCompiler, NamesALibraryThatNeedsAGpu) {
  const Kernel kernel = inline_kernel(R"(
extern "C" __global__ void k() { nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f; })");
  EXPECT_TRUE(fails_with([&] { HostCompiler().compile(kernel, {}); }, ErrorKind::compile,
                         {"uses WMMA", "needs a GPU", "inline.cu:2"}));
}

TEST(HostCompiler, SaysThatInlinePtxNeedsAGpu) {
  const Kernel kernel = inline_kernel(R"(// A comment may say asm("anything").
extern "C" __global__ void k(int* out) {
#if WITH_PTX
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(*out));
#endif
})");
  for (const char* program : {"clang++", "g++"}) {
    const HostCompiler compiler(program);
    if (!compiler.version()) continue;
    const auto compile = [&](int with_ptx) {
      compiler.compile({kernel.sources, kernel.file, "k", {{"WITH_PTX", with_ptx}}}, {});
    };
    EXPECT_TRUE(
        fails_with([&] { compile(1); }, ErrorKind::compile, {"inline.cu:4", "needs a GPU"}));
    EXPECT_NO_THROW(compile(0));
  }
}

TEST(HostCompiler, SaysHowToGetOne) {
  EXPECT_TRUE(fails_with([] { HostCompiler("no-such-compiler").compile(inline_kernel(""), {}); },
                         ErrorKind::unavailable, {"Install clang or g++"}));
}

TEST(HostCompiler, TakesSourceSavedOnWindows) {
  const Kernel kernel = inline_kernel(
      "\xEF\xBB\xBF"
      "extern __shared__ float rows[][4];\r\nextern \"C\" __global__ void k() {\r\n#pragma "
      "unroll\r\n"
      "  for (int i = 0; i < 4; ++i) rows[1][i] = 0;\r\n}");
  EXPECT_TRUE(HostCompiler().compile(kernel, {}).image.starts_with("\177ELF"));
}

TEST(Declarations, MatchCublas) {
#ifdef HONE_HAS_CUBLAS_HEADER
  using namespace cuda::lt;
  using Numbers = std::vector<int>;
  EXPECT_EQ((Numbers{kSuccess, kAllocationFailed}),
            (Numbers{CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED}));
  EXPECT_EQ((Numbers{kFloat16, kBfloat16, kFloat32, kFloat64}),
            (Numbers{CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F}));
  EXPECT_EQ((Numbers{kCompute32, kCompute64, kComputeTf32}),
            (Numbers{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32}));
  EXPECT_EQ(
      (Numbers{kTransposeA, kTransposeB, kBatchCount, kBatchStride, kMaxWorkspaceBytes}),
      (Numbers{CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB,
               CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES}));
  EXPECT_EQ((Numbers{kAllowedReductions, kReduceInComputeType}),
            (Numbers{CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                     CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
  EXPECT_EQ(
      (Numbers{kAlignmentOfA, kAlignmentOfB, kAlignmentOfC, kAlignmentOfD}),
      (Numbers{
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}));
  EXPECT_EQ(sizeof(Suggestion), sizeof(cublasLtMatmulHeuristicResult_t));
  EXPECT_EQ(offsetof(Suggestion, state), offsetof(cublasLtMatmulHeuristicResult_t, state));
#else
  GTEST_SKIP() << "needs cublasLt.h";
#endif
}

}  // namespace
}  // namespace hone::test
