#include "runtime/scalar_switch.hpp"

#include "core/scalars.hpp"

namespace hone {

ScalarSwitch::ScalarSwitch(const std::vector<Operand>& operands,
                           const std::optional<Coverage::Intervals>& covered, Choose choose)
    : covers_all_(!covered), choose_(std::move(choose)) {
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const Operand& operand = operands[index];
    if (operand.role != Role::scalar || (covers_all_ && !operand.is_constrained)) continue;
    watched_.push_back({index, operand.name, operand.type, value_of(operand.type, operand.sample),
                        operand.is_constrained, std::nullopt});
    if (covered && covered->contains(operand.name))
      watched_.back().covered = covered->at(operand.name);
  }
}

std::shared_ptr<const Routine> ScalarSwitch::substitute(std::span<const Argument> arguments) const {
  constexpr std::size_t kMostRemembered = 1024;
  bool is_covered = true;
  bool has_other_constraints = false;
  for (const Watched& scalar : watched_) {
    const Value value = value_of(scalar.type, arguments[scalar.index]);
    const bool is_sample = value == scalar.sample;
    // A winner that was tuned on a caller's scalars may never have met the sample.
    is_covered &=
        covers_all_ || (scalar.covered ? scalar.covered->contains(number_of(value)) : is_sample);
    has_other_constraints |= scalar.is_constrained && !is_sample;
  }
  if (is_covered && !has_other_constraints) return nullptr;

  decltype(chosen_)::key_type key(is_covered, {});
  for (const Watched& scalar : watched_) {
    if (scalar.is_constrained) key.second.push_back(arguments[scalar.index].bits());
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = chosen_.find(key); found != chosen_.end()) return found->second;
  Config values;
  for (const Watched& scalar : watched_) {
    if (scalar.is_constrained) values[scalar.name] = value_of(scalar.type, arguments[scalar.index]);
  }
  if (chosen_.size() == kMostRemembered) chosen_.clear();
  return chosen_.emplace(std::move(key), choose_(values, is_covered)).first->second;
}

}  // namespace hone
