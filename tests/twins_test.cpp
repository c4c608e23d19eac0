// Holds the host device's twin of each primitive against the hardware.

#include <algorithm>
#include <bit>
#include <random>

#include "core/half_floats.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

constexpr int kWords = 4096;
constexpr std::uint32_t kUnwritten = 0xDEADBEEF;

std::vector<std::uint32_t> twin_input(std::string_view kernel) {
  std::mt19937 random(3);
  std::vector<std::uint32_t> words(kWords);
  // Small integers make every sum exact, in whatever order it is done.
  const auto small = [&] {
    return std::uint32_t{narrow_f16(static_cast<float>(random() % 9) - 4)};
  };
  for (std::uint32_t& word : words)
    word = kernel.ends_with("conversions") ? random() : small() << 16 | small();
  return words;
}

Launch twin_launch(const std::string& kernel) {
  Launch launch{.kernel = {test_sources(), "twins.cu", "hone::" + kernel},
                .block = {128},
                .shared_bytes = 80 << 10,
                .arguments = {Ref{0}, Ref{1}}};
  if (kernel == "cluster_messages") launch.grid = launch.cluster = {3};
  if (kernel == "grid_messages") {
    launch.grid = {2};
    launch.cooperative = true;
  }
  if (kernel == "tensor_copies") {
    const std::vector<int> box = {64, 32, 1};
    launch.arguments = {Ref{0}, TensorMap{Ref{1}, DType::f16, {120, 30, 2}, {256, 8192}, box, 128},
                        TensorMap{Ref{0} + 4096, DType::f16, {56, 24, 2}, {128, 4096}, box, 128}};
  }
  if (kernel == "pipeline") {
    launch.grid = launch.cluster = {2};
    launch.block = {384};
    launch.arguments = {TensorMap{Ref{1}, DType::f16, {64, 128}, {128}, {64, 16}, 128},
                        TensorMap{Ref{0}, DType::f16, {256, 32}, {512}, {64, 64}, 128}};
  }
  return launch;
}

std::vector<std::uint32_t> run_twin(DeviceId id, const std::string& kernel) {
  Runtime& runtime = runtime_for(id);
  const Array out(runtime.device(), std::vector(kWords, kUnwritten));
  run_work(runtime, twin_launch(kernel), {out, {runtime.device(), twin_input(kernel)}});
  return out.read<std::uint32_t>();
}

using Twins = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(
    , Twins,
    testing::Values("conversions", "special_functions", "matrix_moves", "warp_products",
                    "rectifying_conversions", "tf32_products", "f64_products", "tiles_k_k_256",
                    "tiles_k_mn_192", "tiles_mn_k_64", "tiles_mn_mn_256", "held_k_mn_128",
                    "held_mn_k_256", "chained_products", "warpgroup_products_f16",
                    "warpgroup_products_bf16", "warpgroup_products_tf32", "narrow_products_16",
                    "narrow_products_32", "copies", "copy_groups", "grid_messages",
                    "cluster_messages", "tensor_copies", "pipeline"),
    [](const auto& test) { return test.param; });

TEST_P(Twins, MatchTheGpu) {
  if (!has_gpu() || !describe_device(DeviceId::cuda()).has_wgmma())
    GTEST_SKIP() << "needs an sm_90 GPU";
  const std::vector<std::uint32_t> host = run_twin(DeviceId::host(), GetParam());
  const std::vector<std::uint32_t> gpu = run_twin(DeviceId::cuda(), GetParam());
  ASSERT_LT(std::count(gpu.begin(), gpu.end(), kUnwritten), kWords * 3 / 4);
  for (int i = 0; i < kWords; ++i) {
    if (GetParam() == std::string_view("special_functions")) {
      // The two may be off in opposite directions. approximations_test.cpp bounds each.
      const auto twin = std::bit_cast<float>(host[i]);
      const double allowed = i < 1024 ? 0x1p-10 : 0x1p-21;
      ASSERT_NEAR(std::bit_cast<float>(gpu[i]), twin, std::abs(twin) * allowed) << "word " << i;
    } else {
      ASSERT_EQ(host[i], gpu[i]) << "word " << i;
    }
  }
}

// So that the kernels above cannot rot where there is no GPU.
TEST(TwinKernels, CompileForTheGpuAndMoveTensorsOnTheHost) {
  EXPECT_GT(make_compiler(DeviceInfo::typical("sm_90a"))
                ->compile(twin_launch("copies").kernel, {})
                .resources.registers,
            0);
  const std::vector<std::uint32_t> in = twin_input("tensor_copies");
  const std::vector<std::uint32_t> out = run_twin(DeviceId::host(), "tensor_copies");
  for (int row = 0; row < 32; ++row) {
    for (int word = 0; word < 32; ++word) {
      const std::uint32_t loaded =
          row < 22 && word < 28 ? in[2048 + (row + 8) * 64 + 32 + word] : 0;
      ASSERT_EQ(out[row * 32 + (word ^ (row % 8 * 4))], loaded);
      ASSERT_EQ(out[2048 + row * 32 + word], row < 24 && word < 28 ? loaded : kUnwritten);
    }
  }
}

float value_at(const std::vector<std::uint32_t>& words, int index) {
  return widen_f16(words[index / 2] >> index % 2 * 16 & 0xFFFF);
}

TEST(TwinKernels, MultiplyTilesOfEitherMajorOnTheHost) {
  struct Case {
    const char* kernel;
    bool a_is_k_major;
    bool b_is_k_major;
    int n;
  };
  for (const Case& each :
       {Case{"tiles_k_k_256", true, true, 256}, Case{"tiles_k_mn_192", true, false, 192},
        Case{"tiles_mn_k_64", false, true, 64}, Case{"tiles_mn_mn_256", false, false, 256},
        Case{"held_k_mn_128", true, false, 128}, Case{"held_mn_k_256", false, true, 256}}) {
    const std::vector<std::uint32_t> in = twin_input(each.kernel);
    const std::vector<std::uint32_t> out = run_twin(DeviceId::host(), each.kernel);
    for (int i = 0; i < 64 * 64; ++i) {
      const int row = i / 64;
      float expected = 0;
      for (int column = i % 64, weight = 1; column < each.n; column += 64, ++weight) {
        for (int k = 0; k < 128; ++k) {
          const int of_a = each.a_is_k_major ? row * 128 + k : k * 64 + row;
          const int of_b = each.b_is_k_major ? column * 128 + k : k * each.n + column;
          expected += static_cast<float>(weight) * value_at(in, of_a % 8191) *
                      value_at(in, (1000 + of_b) % 8191);
        }
      }
      ASSERT_EQ(std::bit_cast<float>(out[i]), expected) << each.kernel << " element " << i;
    }
  }
}

TEST(TwinKernels, FeedOneProductToTheNextOnTheHost) {
  const std::vector<std::uint32_t> in = twin_input("chained_products");
  const std::vector<std::uint32_t> out = run_twin(DeviceId::host(), "chained_products");
  std::vector<float> scores(64UL * 64);
  for (int i = 0; i < 64 * 64; ++i) {
    for (int k = 0; k < 128; ++k)
      scores[i] +=
          value_at(in, (i / 64 * 128 + k) % 8191) * value_at(in, (1000 + i % 64 * 128 + k) % 8191);
  }
  for (int i = 0; i < 64 * 64; ++i) {
    float expected = 0;
    for (int key = 0; key < 64; ++key)
      expected += scores[i / 64 * 64 + key] * value_at(in, 2000 + key * 64 + i % 64);
    ASSERT_EQ(std::bit_cast<float>(out[i]), expected) << i;
  }
}

TEST(TwinKernels, MulticastThroughARingOnTheHost) {
  const std::vector<std::uint32_t> in = twin_input("pipeline");
  const std::vector<std::uint32_t> out = run_twin(DeviceId::host(), "pipeline");
  for (int i = 0; i < 32 * 256; ++i) {
    const int tile = i % 256 / 64;
    ASSERT_EQ(value_at(out, i), 2 * value_at(in, (32 * tile + i / 256) * 64 + i % 64)) << i;
  }
}

// On these GPUs some forms of copy are calls into the driver, which a cubin names.
TEST(TwinKernels, CopyWithoutTheDriverOnSm120) {
  const auto sources = test_sources({{"copies.cu", R"(
      #include "common/primitives.cuh"
      using namespace hone;
      extern "C" __global__ void copies(const __grid_constant__ TensorMap map, const u8* in) {
        u8* shared = dynamic_shared();
        auto& barrier = *reinterpret_cast<Mbarrier*>(shared + 4096);
        bulk_load(shared, in, 1024, barrier);
        tensor_load(shared + 1024, map, 0, 0, 0, barrier);
        tensor_load(shared + 3072, map, 0, 0, barrier);
        tensor_load<Eviction::first>(shared + 2048, map, 0, 0, 0, barrier);
        tensor_store(map, 0, 0, 0, shared);
        warp_prefetch(in, 1024);
        send_to_block(1, *reinterpret_cast<float2*>(shared), float2{}, barrier);
        send_to_block(1, *reinterpret_cast<float4*>(shared), float4{}, barrier);
      })"}});
  for (const char* target : {"sm_90a", "sm_100", "sm_120", "sm_121"}) {
    const Binary binary =
        make_compiler(DeviceInfo::typical(target))->compile({sources, "copies.cu", "copies"}, {});
    EXPECT_NE(binary.image.find(".text.copies"), std::string::npos) << target;
    EXPECT_EQ(binary.image.find("__cuda_syscall"), std::string::npos) << target;
  }
}

}  // namespace
}  // namespace hone::test
