#pragma once

#include "hone/op/op.hpp"

namespace hone::rwkv7_op {

void add_sample_op(OpRegistry& registry);

}  // namespace hone::rwkv7_op
