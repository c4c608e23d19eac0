#pragma once

#include "hone/op/op.hpp"

namespace hone::trimul_op {

void add_ops(OpRegistry& registry);

}  // namespace hone::trimul_op
