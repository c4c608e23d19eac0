#include "runtime/routine.hpp"

#include <nvtx3/nvToolsExt.h>

#include "core/fail.hpp"

namespace hone {
namespace {

/// An estimate: a step has its arguments, its kernel's constants or cuBLAS's descriptors.
constexpr i64 kBytesOfABoundStep = 4 << 10;

/// With no profiler attached it costs a test of a pointer.
struct ProfilerRange {
  explicit ProfilerRange(const std::string& label) {
    // NVTX's own start-up on first use races with other threads' first calls.
    [[maybe_unused]] static const bool kIsStarted = (nvtxInitialize(nullptr), true);
    nvtxRangePushA(label.c_str());
  }
  ~ProfilerRange() { nvtxRangePop(); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace

Routine::Routine(std::shared_ptr<Device> device, const Problem& problem, Choice choice,
                 const Plan& plan, const Binaries& binaries)
    : device_(std::move(device)),
      op_(problem.op()),
      choice_(std::move(choice)),
      operands_(op_.operands(problem)),
      workspace_bytes_(plan.workspace_bytes()),
      footprint_bytes_((std::ssize(plan.steps()) + 1) * kBytesOfABoundStep),
      executable_(device_->bind(plan, operands_, binaries)),
      label_(fmt::format("hone {} {}", op_.name(), problem.to_string())) {
  for (const Operand& operand : operands_) operand_bytes_.push_back(operand.bytes());
}

void Routine::run(std::span<const Argument> arguments, const RunOptions& options) const {
  check_operands(arguments);
  if (options.workspace != nullptr) check_workspace(options);
  if (calls_) calls_->add();
  if (const auto other = substitute(arguments, options.stream)) {
    // The caller's workspace was sized for this config, and the other can borrow its own.
    const bool fits = options.workspace_bytes >= static_cast<std::size_t>(other->workspace_bytes());
    return other->run(arguments, fits ? options : RunOptions{options.stream});
  }
  const ProfilerRange range(label_);
  executable_->run({arguments, options.workspace}, options.stream);
}

std::shared_ptr<const Routine> Routine::substitute(std::span<const Argument> arguments,
                                                   Stream stream) const {
  if (in_part_.valid() && !device_->has_all_sms(stream)) return in_part_.get();
  return scalars_ ? scalars_->substitute(arguments) : nullptr;
}

void Routine::check_operands(std::span<const Argument> arguments) const {
  if (arguments.size() != operands_.size()) {
    reject("{0} takes {1} operands but was given {2}. `hone ops {0}` lists them", op_.name(),
           operands_.size(), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Operand& operand = operands_[i];
    const std::uint64_t start = arguments[i].bits();
    if (operand_bytes_[i] == 0 || (start == 0 && operand.optional)) continue;
    if (start == 0) reject("{}: {} is null", op_.name(), operand.name);
    if ((start & (operand.required_alignment() - 1)) != 0) {
      reject("{}: {} must be aligned to {} bytes, but is at {:#x}", op_.name(), operand.name,
             operand.required_alignment(), start);
    }
    if (!operand.is_written()) continue;
    for (std::size_t j = 0; j < arguments.size(); ++j) {
      const std::uint64_t other = arguments[j].bits();
      if (j != i && other != 0 && operand_bytes_[j] != 0 && start < other + operand_bytes_[j] &&
          other < start + operand_bytes_[i]) {
        reject("{}: {} is written, so it must not overlap {}", op_.name(), operand.name,
               operands_[j].name);
      }
    }
  }
}

void Routine::check_workspace(const RunOptions& options) const {
  if (options.workspace_bytes < static_cast<std::size_t>(workspace_bytes_)) {
    reject("{}: the workspace has {} bytes, and {} are needed", op_.name(), options.workspace_bytes,
           workspace_bytes_);
  }
  if (reinterpret_cast<std::uintptr_t>(options.workspace) % Plan::kWorkspaceAlignment != 0) {
    reject("{}: the workspace must be aligned to {} bytes", op_.name(), Plan::kWorkspaceAlignment);
  }
}

}  // namespace hone
