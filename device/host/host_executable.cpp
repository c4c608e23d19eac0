#include "device/host/host_executable.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "core/fail.hpp"
#include "device/host/gemm.hpp"
#include "device/host/host_device.hpp"
#include "device/kernel_arguments.hpp"
#include "system/deadline.hpp"

namespace hone::host {
namespace {

void describe_tensor(const TensorMap& map, void* base, void* encoded) {
  static_assert(sizeof(TensorDescription) <= kTensorMapBytes);
  TensorDescription tensor{};
  tensor.base = static_cast<unsigned char*>(base);
  tensor.rank = static_cast<int>(map.extents.size());
  tensor.swizzle_bytes = map.swizzle_bytes;
  tensor.stride_bytes[0] = size_of(map.type);
  std::copy(map.extents.begin(), map.extents.end(), tensor.extents);
  std::copy(map.stride_bytes.begin(), map.stride_bytes.end(), tensor.stride_bytes + 1);
  std::copy(map.box.begin(), map.box.end(), tensor.box);
  std::memcpy(encoded, &tensor, sizeof tensor);
}

/// False for GPU memory. The kernel does the reading, so a bad address is no crash.
bool is_readable(void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

template <class Work>
double microseconds_of(Work work) {
  const Clock::time_point start = Clock::now();
  work();
  return elapsed_since(start).count() * 1e6;
}

}  // namespace

HostExecutable::HostExecutable(HostDevice& device, const Plan& plan, std::vector<Operand> operands,
                               const Binaries& binaries)
    : device_(device), plan_(plan), operands_(std::move(operands)) {
  auto binary = binaries.begin();
  for (const Step& step : plan.steps()) {
    const auto* launch = std::get_if<Launch>(&step.work);
    if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
      fail(ErrorKind::unavailable, "lib{} needs a GPU", call->library);
    }
    kernels_.push_back(launch == nullptr ? nullptr : &device.load(*binary++));
    if (launch == nullptr) continue;
    check_launch(*launch, operands_, device.info(),
                 {.static_shared_bytes = kernels_.back()->static_shared_bytes()},
                 kernels_.back()->parameter_bytes());
    kernels_.back()->check(*launch);
  }
}

void HostExecutable::run(const Invocation& invocation, Stream /*stream*/) const {
  for (int index = 0; index < std::ssize(operands_); ++index) {
    void* address = invocation.pointer({index});
    if (operands_[index].bytes() > 0 && address != nullptr && !is_readable(address)) {
      reject("{} is not in the CPU's memory, so the host device cannot use it",
             operands_[index].name);
    }
  }
  std::shared_ptr<void> own_workspace;
  Invocation call = invocation;
  if (call.workspace == nullptr) {
    own_workspace = device_.allocate(plan_.workspace_bytes());
    call.workspace = own_workspace.get();
    device_.fill(call.workspace, kPoison, plan_.workspace_bytes());
  }
  for (const StepId id : shuffled_steps()) run_step(id, call);
}

std::vector<StepId> HostExecutable::shuffled_steps() const {
  // Each step gets a time a random while after those that it follows.
  std::mt19937_64 random(device_.next_seed());
  std::vector<double> times;
  for (const Step& step : plan_.steps()) {
    double ready = 0;
    for (const StepId earlier : step.after) ready = std::max(ready, times[earlier]);
    times.push_back(ready + std::exp2(static_cast<double>(random() % 1000) / 100));
  }
  std::vector<StepId> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](StepId a, StepId b) { return times[a] < times[b]; });
  return order;
}

void HostExecutable::grant(AddressSpace& memory, Ref ref, const Invocation& invocation) const {
  if (ref.operand != Ref::kWorkspace) {
    const Operand& operand = operands_.at(ref.operand);
    const std::uintptr_t start = invocation.address({ref.operand});
    if (start == 0) return;
    memory.add(operand.name,
               {start, static_cast<std::size_t>(operand.bytes()), operand.is_written()});
    return;
  }
  for (const Plan::Region& region : plan_.regions()) {
    if (ref.offset < region.offset || ref.offset >= region.offset + region.bytes) continue;
    memory.add(fmt::format("the workspace's '{}'", region.name),
               {invocation.address({Ref::kWorkspace, region.offset}),
                static_cast<std::size_t>(region.bytes), true});
  }
}

void HostExecutable::check_gemm_bounds(const Gemm& gemm, const Invocation& invocation) const {
  const auto check = [&](const Matrices& matrices, i64 rows, i64 columns, bool write) {
    AddressSpace memory;
    grant(memory, matrices.data, invocation);
    const std::uintptr_t start = invocation.address(matrices.data);
    const auto bytes = static_cast<std::size_t>(span_bytes(matrices, rows, columns, gemm.batch));
    const auto allows = [&](Range range) {
      return range.holds(start, bytes) && (range.writable || !write);
    };
    if (bytes > 0 && std::none_of(memory.ranges.begin(), memory.ranges.end(), allows)) {
      fail(ErrorKind::fault, "a GEMM step: {}", memory.describe(start, bytes, write));
    }
  };
  check(gemm.a, gemm.m, gemm.k, false);
  check(gemm.b, gemm.k, gemm.n, false);
  check(gemm.c, gemm.m, gemm.n, true);
}

void HostExecutable::run_step(StepId id, const Invocation& invocation) const {
  const Step& step = plan_.steps()[id];
  if (const auto* gemm = std::get_if<Gemm>(&step.work)) {
    check_gemm_bounds(*gemm, invocation);
    return run_gemm(*gemm, invocation);
  }
  Launch launch = std::get<Launch>(step.work);
  if (launch.persistent)
    launch.grid.x = std::min(launch.grid.x, device_.info().sm_count * launch.cluster.x);
  // Only the blocks of a cluster run together here.
  if (launch.cooperative) launch.cluster = launch.grid;
  KernelArguments arguments(launch, invocation, describe_tensor);

  AddressSpace memory;
  for (const Ref ref : step.refs()) grant(memory, ref, invocation);
  memory.add("", {reinterpret_cast<std::uintptr_t>(&arguments), sizeof arguments, false});
  std::vector<const void*> fills;
  for (const VariableFill& fill : launch.fills) fills.push_back(invocation.pointer(fill.source));
  kernels_[id]->run(launch, arguments.data(), fills, std::move(memory), device_.next_seed());
}

double HostExecutable::time_us(std::span<const Invocation> invocations) const {
  const double total = microseconds_of([&] {
    for (const Invocation& invocation : invocations) run(invocation, nullptr);
  });
  return total / static_cast<double>(invocations.size());
}

std::vector<double> HostExecutable::step_times_us(const Invocation& invocation) const {
  std::vector<double> times(kernels_.size());
  for (StepId id = 0; id < std::ssize(times); ++id) {
    times[id] = microseconds_of([&] { run_step(id, invocation); });
  }
  return times;
}

}  // namespace hone::host
