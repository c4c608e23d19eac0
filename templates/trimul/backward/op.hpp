#pragma once

#include "hone/op/op.hpp"

namespace hone::trimul_op {

std::unique_ptr<Op> make_backward_op();

/// The shapes that models train at, each with `more` after it.
std::vector<Suite> training_suites(const std::string& more);

}  // namespace hone::trimul_op
