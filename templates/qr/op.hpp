#pragma once

#include "hone/op/op.hpp"

namespace hone::qr_op {

void add_ops(OpRegistry& registry);

}  // namespace hone::qr_op
