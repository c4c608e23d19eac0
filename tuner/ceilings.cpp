#include "tuner/ceilings.hpp"

#include "tuner/own_kernels.hpp"
#include "tuner/timing.hpp"

namespace hone {

namespace {

Ceilings measure(Runtime& runtime) {
  constexpr i64 kCopyBytes = 512 << 20;
  constexpr i64 kSide = 8192;
  constexpr i64 kMatrixBytes = kSide * kSide * 2;
  constexpr int kSamples = 7;
  const std::shared_ptr<void> memory = runtime.device().allocate(2 * kCopyBytes);

  const auto time_us = [&](Work work) {
    Plan plan;
    plan.add("", std::move(work));
    const std::unique_ptr<Executable> executable = runtime.bind(plan, {});
    const Invocation invocation{{}, memory.get()};
    std::vector<double> times(kSamples);
    for (double& time : times) time = executable->time_us({&invocation, 1});
    return median(times);
  };
  const Ref start;
  time_us(own_launch("fill_noise", kCopyBytes / 4, {start, kCopyBytes / 4}));
  Launch copy = own_launch("copy_vectors", kCopyBytes / 16, {start + kCopyBytes, start});
  copy.persistent = false;
  const Gemm gemm{.m = kSide,
                  .n = kSide,
                  .k = kSide,
                  .a = {start, DType::f16, kSide},
                  .b = {.data = start + kMatrixBytes,
                        .type = DType::f16,
                        .row_stride = kSide,
                        .transposed = true},
                  .c = {start + kCopyBytes, DType::f16, kSide},
                  .scratch = start + kCopyBytes + kMatrixBytes,
                  .scratch_bytes = 32 << 20};
  return {2.0 * kCopyBytes / time_us(copy), 2.0 * kSide * kSide * kSide / time_us(gemm)};
}

}  // namespace

std::optional<Ceilings> measure_ceilings(Runtime& runtime) {
  if (runtime.device().info().is_host) return std::nullopt;
  try {
    return measure(runtime);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory && error.kind() != ErrorKind::unavailable) throw;
    return std::nullopt;
  }
}

bool is_device_busy(Runtime& runtime) {
  constexpr float kTolerableAbsence = 0.1F;
  if (runtime.device().info().is_host) return false;
  Plan plan;
  plan.add("", own_launch("measure_absence", 1, {Ref()}));
  float share = 0;
  const std::shared_ptr<void> memory = runtime.device().allocate(sizeof share);
  const std::unique_ptr<Executable> executable = runtime.bind(plan, {});
  executable->run({{}, memory.get()}, nullptr);
  runtime.device().download(&share, memory.get(), sizeof share);
  return share > kTolerableAbsence;
}

}  // namespace hone
