#include "tuner/workbench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/scalars.hpp"
#include "tuner/own_kernels.hpp"

namespace hone {
namespace {

// Below this much traffic, the time that it takes to launch a kernel is a real part of the whole.
constexpr double kShortProblemBytes = 256 << 20;
constexpr double kBytesInAGraph = 1 << 30;
constexpr double kMostSets = 16;
constexpr i64 kKeptHostBytes = 256 << 20;

int operand_sets(const Problem& problem, const DeviceInfo& device, i64 set_bytes) {
  double traffic = 0;
  for (const StageCost& cost : problem.op().cost(problem)) traffic += cost.bytes;
  if (device.is_host || traffic >= kShortProblemBytes) return 1;
  const i64 affordable = device.memory_bytes / 8 / std::max<i64>(set_bytes, 1);
  const auto wanted = static_cast<i64>(std::min(kMostSets, kBytesInAGraph / (traffic + 1)));
  return static_cast<int>(std::clamp<i64>(affordable, 1, wanted));
}

Operand raw_bytes(std::string name, Role role, i64 bytes) {
  return {std::move(name), role, DType::u8, {bytes}, Plan::kWorkspaceAlignment};
}

}  // namespace

std::vector<Kernel> kernels_of(const std::vector<Check>& checks) {
  std::vector<Kernel> kernels = {own_launch("checksum", 1, {}).kernel};
  for (const Check& check : checks) {
    for (const Plan* plan : {&check.fill, &check.reference, &check.measure}) {
      for (Kernel& kernel : plan->kernels()) kernels.push_back(std::move(kernel));
    }
  }
  return kernels;
}

Workbench::Workbench(Runtime& runtime, const Problem& problem)
    : runtime_(runtime),
      device_(runtime.device()),
      problem_(problem),
      checks_(problem.op().checks(problem)),
      op_operands_(problem.op().operands(problem)) {
  prepare(true);
}

Workbench::Workbench(Runtime& runtime, const Problem& problem, Check check, const Config& scalars)
    : runtime_(runtime),
      device_(runtime.device()),
      problem_(problem),
      checks_{std::move(check)},
      op_operands_(problem.op().operands(problem)) {
  for (Operand& operand : op_operands_) {
    if (operand.role == Role::scalar && scalars.contains(operand.name))
      operand.sample =
          Argument::scalar(bits_as(operand.type, number_of(scalars.at(operand.name))).value());
  }
  prepare(false);
}

void Workbench::prepare(bool is_for_timing) {
  all_operands_ = op_operands_;
  i64 expected_bytes = 0;
  for (const Check& check : checks_)
    expected_bytes = std::max(expected_bytes, check.expected_bytes);
  // The op's own checks may write any operand, since they make the inputs.
  for (Operand& operand : all_operands_) {
    if (operand.role == Role::in) operand.role = Role::inout;
  }
  all_operands_.push_back(raw_bytes("expected", Role::inout, expected_bytes));
  all_operands_.push_back(raw_bytes("score", Role::inout, sizeof(float)));

  i64 set_bytes = 0;
  for (const Operand& operand : all_operands_) set_bytes += operand.bytes();
  const int sets = is_for_timing ? operand_sets(problem_, device_.info(), set_bytes) : 1;
  for (int i = 0; i < sets; ++i) sets_.push_back(allocate_operands());
  runtime_.kernels().get_all(kernels_of(checks_));
}

Workbench::OperandSet Workbench::allocate_operands() {
  OperandSet set;
  for (const Operand& operand : all_operands_) {
    const GuardedBuffer& buffer = set.buffers.emplace_back(device_, operand.bytes());
    set.arguments.push_back(operand.role == Role::scalar ? operand.sample : buffer.data());
  }
  return set;
}

Contender Workbench::bind(Plan plan) {
  std::unique_ptr<Executable> executable = runtime_.bind(plan, op_operands_);
  return {std::move(plan), std::move(executable)};
}

Contender Workbench::bind(const Config& config) {
  return bind(problem_.op().plan(problem_, config, device_.info()));
}

template <class Use>
auto Workbench::with_room(Use use) {
  try {
    return use();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory || kept_.empty()) throw;
    kept_.clear();
    return use();
  }
}

const Executable& Workbench::own_executable(const Plan& plan) {
  std::unique_ptr<Executable>& executable = own_executables_[&plan];
  if (!executable) executable = runtime_.bind(plan, all_operands_);
  return *executable;
}

void Workbench::run_own(const Plan& plan, const OperandSet& set) {
  // A reference can need far more than any contender, so it is freed as soon as it has run.
  const auto workspace = with_room([&] {
    return plan.workspace_bytes() > 0 ? device_.allocate(plan.workspace_bytes()) : nullptr;
  });
  own_executable(plan).run({set.arguments, workspace.get()}, nullptr);
  device_.synchronize();
}

void Workbench::fill(const Check& check, const OperandSet& set) {
  run_own(check.fill, set);
  for (const auto& [operand, read] : check.uploads) {
    const std::string bytes = read();
    const GuardedBuffer& buffer = set.buffers.at(operand);
    if (std::ssize(bytes) != buffer.bytes())
      reject("the test data for {} has {} bytes, and needs {}", op_operands_[operand].name,
             bytes.size(), buffer.bytes());
    device_.upload(buffer.data(), bytes.data(), buffer.bytes());
  }
}

void Workbench::compute_reference(const Check& check) {
  // If the reference reads outside its arrays, the control then gives another result.
  const std::span<const GuardedBuffer> buffers =
      std::span(sets_.front().buffers).first(check.control ? op_operands_.size() : 0);
  for (const GuardedBuffer& buffer : buffers) buffer.zero_guards();
  for (const auto& [offset, read] : check.expected_uploads) {
    const std::string bytes = read();
    char* const expected = static_cast<char*>(sets_.front().buffers.at(op_operands_.size()).data());
    device_.upload(expected + offset, bytes.data(), std::ssize(bytes));
  }
  run_own(check.reference, sets_.front());
  for (const GuardedBuffer& buffer : buffers) buffer.renew_guards();
}

void Workbench::keep_reference(int check) try {
  const i64 bytes = checks_[check].expected_bytes;
  i64 total = bytes;
  for (const auto& [other, kept] : kept_) total += checks_[other].expected_bytes;
  const DeviceInfo& info = device_.info();
  if (checks_.size() == 1 || bytes == 0 ||
      total > (info.is_host ? kKeptHostBytes : info.memory_bytes / 4))
    return;
  KeptReference kept{device_.allocate(bytes), input_checksums(true)};
  device_.copy(kept.memory.get(), sets_.front().buffers.at(op_operands_.size()).data(), bytes);
  kept_.emplace(check, std::move(kept));
} catch (const Error& error) {
  if (error.kind() != ErrorKind::out_of_memory) throw;
}

bool Workbench::restore_reference(int check) {
  if (!kept_.contains(check)) return false;
  const GuardedBuffer& expected = sets_.front().buffers.at(op_operands_.size());
  const KeptReference kept = kept_.at(check);
  device_.copy(expected.data(), kept.memory.get(), checks_[check].expected_bytes);
  // A candidate's stray write may have hit the copy.
  if (input_checksums(true) == kept.checksums) return true;
  kept_.erase(check);
  expected.poison();
  return false;
}

void Workbench::load(int check) {
  if (loaded_ == check) return;
  loaded_.reset();
  workspace_.reset();
  for (const Plan* plan : {&checks_.at(check).fill, &checks_[check].measure}) own_executable(*plan);
  const Clock::time_point start = Clock::now();
  for (const OperandSet& set : std::span(sets_).first(check == 0 ? sets_.size() : 1)) {
    for (const GuardedBuffer& buffer : set.buffers) buffer.poison();
    fill(checks_[check], set);
  }
  reload_times_[check] = elapsed_since(start);
  if (!restore_reference(check)) {
    compute_reference(checks_[check]);
    keep_reference(check);
  }
  if (!kept_.contains(check)) reload_times_[check] = elapsed_since(start);
  loaded_checksums_ = input_checksums();
  loaded_ = check;
  if (vetted_.contains(check)) return;

  const std::optional<Plan>& control = checks_[check].control;
  std::optional<std::string> complaint = complaint_of(checks_[check].audits);
  if (const Verdict verdict = control && !complaint ? verify(bind(*control), check) : Verdict();
      !verdict.passed())
    complaint = verdict.problem;
  if (complaint) {
    loaded_.reset();
    kept_.erase(check);
    fail(ErrorKind::tuning, "{}", *complaint);
  }
  vetted_.insert(check);
}

std::optional<std::string> Workbench::complaint_of(const std::vector<Audit>& audits) {
  for (const Audit& audit : audits) {
    if ((score(audit.plan) <= 1) != (audit.wants == Audit::Wants::pass))
      return complaint_of(audit.causes).value_or(audit.complaint);
  }
  return std::nullopt;
}

float Workbench::score(const Plan& measure) {
  void* const memory = sets_.front().buffers.back().data();
  float worst = 0;
  device_.fill(memory, 0, sizeof worst);
  run_own(measure, sets_.front());
  device_.download(&worst, memory, sizeof worst);
  return worst;
}

/// One for each of the op's operands, and zero for those that it may write. Then that of
/// `expected`.
std::vector<std::uint64_t> Workbench::input_checksums(bool with_expected) {
  std::vector<std::uint64_t> sums(op_operands_.size() + (with_expected ? 1 : 0));
  const auto sums_bytes = static_cast<i64>(sums.size() * sizeof sums[0]);
  std::vector<Operand> operands;
  Plan plan;
  const Ref first_sum = plan.reserve("sums", sums_bytes);
  for (int index = 0; index < std::ssize(sums); ++index) {
    // The last word may reach into the guard.
    const i64 words = ceil_div(all_operands_[index].bytes(), 4);
    operands.push_back(raw_bytes(all_operands_[index].name, Role::in, 4 * words));
    if (index < std::ssize(op_operands_) && op_operands_[index].role != Role::in) continue;
    plan.add("", own_launch("checksum", words,
                            {first_sum + index * i64{sizeof sums[0]}, Ref{index}, words}));
  }
  const std::shared_ptr<void> memory = with_room([&] { return device_.allocate(sums_bytes); });
  device_.fill(memory.get(), 0, sums_bytes);
  const std::unique_ptr<Executable> executable = runtime_.bind(plan, operands);
  executable->run({sets_.front().arguments, memory.get()}, nullptr);
  device_.download(sums.data(), memory.get(), sums_bytes);
  return sums;
}

void Workbench::reserve_workspace(const Contender& contender) {
  if (!workspace_ || workspace_->bytes() < contender.plan.workspace_bytes()) {
    workspace_.reset();
    workspace_ =
        with_room([&] { return GuardedBuffer(device_, contender.plan.workspace_bytes()); });
  }
}

Invocation Workbench::invocation(const OperandSet& set) const {
  return {std::span(set.arguments).first(op_operands_.size()), workspace_->data()};
}

Verdict Workbench::verify(const Contender& contender, int check) {
  load(check);
  const OperandSet& set = sets_.front();
  // The guard must lie right at the end of this contender's workspace.
  if (workspace_ && workspace_->bytes() != contender.plan.workspace_bytes()) workspace_.reset();
  reserve_workspace(contender);
  workspace_->poison();
  bool updates_in_place = false;
  for (std::size_t i = 0; i < op_operands_.size(); ++i) {
    if (op_operands_[i].role == Role::out) set.buffers[i].poison();
    updates_in_place |= op_operands_[i].role == Role::inout;
  }
  if (updates_in_place) fill(checks_[check], set);

  // Until it is seen to have done no harm, the data counts as spoilt.
  loaded_.reset();
  contender.executable->run(invocation(set), nullptr);
  const std::string damage = find_damage();
  if (damage.empty()) loaded_ = check;

  const float error = score(checks_[check].measure);
  if (!damage.empty() || error <= 1) return {error, damage};
  const std::string fault =
      std::isfinite(error)
          ? fmt::format("the error is {:.3g} times the tolerance", error)
          : "an output is NaN, infinite or unwritten, or differs where it must be exact";
  return {error, fmt::format("{} ({})", fault, checks_[check].name)};
}

std::string Workbench::find_damage() {
  if (!workspace_->guards_are_intact()) return "it wrote outside the workspace";
  const std::vector<std::uint64_t> sums = input_checksums();
  for (std::size_t i = 0; i < op_operands_.size(); ++i) {
    const std::string& name = op_operands_[i].name;
    if (!sets_.front().buffers[i].guards_are_intact()) return "it wrote outside " + name;
    if (sums[i] != loaded_checksums_[i]) return "it changed its input " + name;
  }
  return {};
}

double Workbench::sample_us(const Contender& contender) {
  load(0);
  reserve_workspace(contender);
  std::vector<Invocation> invocations;
  invocations.reserve(sets_.size());
  for (const OperandSet& set : sets_) invocations.push_back(invocation(set));
  return contender.executable->time_us(invocations);
}

Invocation Workbench::loaded_invocation(const Contender& contender) {
  load(0);
  reserve_workspace(contender);
  return invocation(sets_.front());
}

double Workbench::single_call_us(const Contender& contender) {
  const Invocation call = loaded_invocation(contender);
  return contender.executable->time_us({&call, 1});
}

StageTimes Workbench::sample_stages_us(const Contender& contender) {
  const std::vector<double> times =
      contender.executable->step_times_us(loaded_invocation(contender));
  StageTimes stages;
  for (std::size_t i = 0; i < times.size(); ++i)
    stages[contender.plan.steps()[i].stage] += times[i];
  return stages;
}

}  // namespace hone
