#pragma once

#include "hone/op/op.hpp"

namespace hone::rwkv7_op {

void add_model_op(OpRegistry& registry);

}  // namespace hone::rwkv7_op
