#pragma once

#include "core/op.hpp"

namespace hone::trimul_op {

void add_ops(OpRegistry& registry);

}  // namespace hone::trimul_op
