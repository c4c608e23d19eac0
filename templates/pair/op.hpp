#pragma once

#include "hone/op/op.hpp"

namespace hone::pair_op {

void add_ops(OpRegistry& registry);

}  // namespace hone::pair_op
