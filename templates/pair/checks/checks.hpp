// The ops' test inputs. A result passes if it has no more error than PyTorch would have.
#pragma once

#include "hone/op/op.hpp"

namespace hone::pair_op {

std::vector<Check> attention_checks(const Problem& problem);
std::vector<Check> update_checks(const Problem& problem);
std::vector<Check> transition_checks(const Problem& problem);

}  // namespace hone::pair_op
