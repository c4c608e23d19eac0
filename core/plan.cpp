#include "hone/op/plan.hpp"

#include <algorithm>
#include <stdexcept>

namespace hone {
namespace {

template <class MaybeConstWork, class Visit>
void for_each_ref(MaybeConstWork& work, Visit visit) {
  if (auto* gemm = std::get_if<Gemm>(&work)) {
    for (auto* matrices : {&gemm->a, &gemm->b, &gemm->c}) visit(matrices->data);
    if (gemm->scratch_bytes > 0) visit(gemm->scratch);
    return;
  }
  if (auto* call = std::get_if<LibraryCall>(&work)) {
    for (auto& buffer : call->buffers) visit(buffer);
    return;
  }
  for (auto& fill : std::get<Launch>(work).fills) visit(fill.source);
  for (auto& argument : std::get<Launch>(work).arguments) {
    if (auto* ref = std::get_if<Ref>(&argument)) visit(*ref);
    if (auto* map = std::get_if<TensorMap>(&argument)) visit(map->base);
  }
}

Work relocate(Work work, const std::vector<Ref>& operands, Ref workspace) {
  for_each_ref(work, [&](Ref& ref) {
    ref = (ref.operand == Ref::kWorkspace ? workspace : operands.at(ref.operand)) + ref.offset;
  });
  if (auto* launch = std::get_if<Launch>(&work)) {
    for (KernelArgument& argument : launch->arguments) {
      if (auto* scalar = std::get_if<ScalarOperand>(&argument)) {
        scalar->operand = operands.at(scalar->operand).operand;
      }
    }
  }
  return work;
}

}  // namespace

std::size_t Launch::parameter_count() const {
  std::size_t count = arguments.size();
  for (const StructArgument& each : structs) count -= each.offsets.size() - 1;
  return count;
}

std::vector<Ref> Step::refs() const {
  std::vector<Ref> all;
  for_each_ref(work, [&](Ref ref) { all.push_back(ref); });
  return all;
}

Ref Plan::reserve(std::string name, i64 bytes) {
  const i64 offset = workspace_bytes_;
  regions_.push_back({std::move(name), offset, bytes});
  workspace_bytes_ += round_up(bytes, kWorkspaceAlignment);
  return {Ref::kWorkspace, offset};
}

StepId Plan::add(std::string stage, Work work) {
  return add(std::move(stage), std::move(work), ends_);
}

StepId Plan::add(std::string stage, Work work, std::vector<StepId> after) {
  const auto id = static_cast<StepId>(steps_.size());
  for (const StepId earlier : after) {
    if (earlier < 0 || earlier >= id) throw std::logic_error("a step can follow only earlier ones");
    std::erase(ends_, earlier);
  }
  ends_.push_back(id);
  steps_.push_back({std::move(stage), std::move(work), std::move(after)});
  return id;
}

std::vector<StepId> Plan::append(const Plan& inner, const std::vector<Ref>& operands,
                                 const std::optional<std::vector<StepId>>& after) {
  return append_in(reserve_for(inner), inner, operands, after);
}

Ref Plan::reserve_for(const Plan& inner) {
  const Ref start{Ref::kWorkspace, workspace_bytes_};
  for (const Region& region : inner.regions_) reserve(region.name, region.bytes);
  return start;
}

std::vector<StepId> Plan::append_in(Ref workspace, const Plan& inner,
                                    const std::vector<Ref>& operands,
                                    const std::optional<std::vector<StepId>>& after) {
  std::vector<StepId> before = after.value_or(ends_);
  if (inner.steps_.empty()) return before;

  const auto shift = [first = static_cast<StepId>(steps_.size())](std::vector<StepId> ids) {
    for (StepId& id : ids) id += first;
    return ids;
  };
  for (const Step& step : inner.steps_) {
    add(step.stage, relocate(step.work, operands, workspace),
        step.after.empty() ? before : shift(step.after));
  }
  return shift(inner.ends_);
}

bool Plan::has_branches() const {
  for (StepId id = 1; id < std::ssize(steps_); ++id) {
    const std::vector<StepId>& after = steps_[id].after;
    if (std::find(after.begin(), after.end(), id - 1) == after.end()) return true;
  }
  return false;
}

bool Plan::is_cooperative() const {
  return std::ranges::any_of(steps_, [](const Step& step) {
    const auto* launch = std::get_if<Launch>(&step.work);
    return launch != nullptr && launch->cooperative;
  });
}

bool Plan::uses_gemm() const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [](const Step& step) { return std::holds_alternative<Gemm>(step.work); });
}

std::vector<Kernel> Plan::kernels() const {
  std::vector<Kernel> all;
  for (const Step& step : steps_) {
    if (const auto* launch = std::get_if<Launch>(&step.work)) all.push_back(launch->kernel);
  }
  return all;
}

}  // namespace hone
