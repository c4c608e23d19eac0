#pragma once

#include "hone/op/op.hpp"

namespace hone::rwkv7_op {

void add_ops(OpRegistry& registry);

}  // namespace hone::rwkv7_op
