// Sixteen threads make their first calls at once, while choices are forgotten and misses written.

#include <atomic>
#include <cstdio>
#include <thread>

#include "runtime/runtime.hpp"
#include "system/files.hpp"

namespace hone::test {
namespace {

/// y = x x', by a GEMM. With `launch` it is a kernel, which is compiled and loaded but not run: the
/// sanitizer cannot follow the host device's fibers.
class SelfProduct final : public Op {
 public:
  SelfProduct()
      : Op("self_product", "", {{.name = "n", .max = 99}, {.name = "launch", .min = 0, .max = 1}},
           {}) {}

  std::vector<Operand> operands(const Problem& problem) const override {
    return {{"y", Role::out, DType::f32, {1}}, {"x", Role::in, DType::f32, {problem["n"]}}};
  }
  Space space(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    return {};
  }
  Config default_config(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    return {};
  }
  std::vector<Check> checks(const Problem& /*problem*/) const override { return {}; }
  std::vector<StageCost> cost(const Problem& /*problem*/) const override { return {}; }

  Plan plan(const Problem& problem, const Config& /*config*/,
            const DeviceInfo& /*device*/) const override {
    const i64 n = problem["n"];
    const Gemm gemm{1, 1, n, 1, {{1}, DType::f32, n}, {{1}, DType::f32, 1}, {{0}, DType::f32, 1}};
    Plan plan;
    plan.add("", problem["launch"] == 0 ? Work(gemm) : Launch{.kernel = {sources_, "k.cu", "k"}});
    return plan;
  }

 private:
  std::shared_ptr<const SourceTree> sources_ = std::make_shared<SourceTree>(
      std::vector<SourceTree::File>{{"k.cu", "__global__ void k() {}"}});
};

bool first_calls_are_right() {
  static const SelfProduct kOp;
  const TemporaryFolder folder;
  Runtime runtime(DeviceId::host(), {.cache = folder.path() / "cache.db", .records_misses = true});
  std::atomic<int> wrong = 0;
  const auto call = [&](int thread) {
    for (int turn = 0; turn < 40; ++turn) {
      const int n = 1 + (thread + turn) % 7;
      runtime.prepare(Problem(kOp, {{"n", n}, {"launch", 1}}));
      const std::vector<float> x(n, 2);
      float y = 0;
      runtime.prepare(Problem(kOp, {{"n", n}, {"launch", 0}}))
          ->run(std::array<Argument, 2>{&y, x.data()}, {});
      wrong += y == 4.0F * static_cast<float>(n) ? 0 : 1;
      if (turn == thread) runtime.refresh();
      if (turn == 2 * thread) flush_misses();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(16);
  for (int thread = 0; thread < 16; ++thread) threads.emplace_back(call, thread);
  threads.clear();
  flush_misses();
  return wrong == 0 && runtime.kernels().compiles() == 1;
}

}  // namespace
}  // namespace hone::test

int main() { return hone::test::first_calls_are_right() ? 0 : 1; }
