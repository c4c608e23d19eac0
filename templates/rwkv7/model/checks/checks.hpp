#pragma once

#include "hone/op/op.hpp"
#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

std::vector<Check> model_checks(const Pass& pass);

}  // namespace hone::rwkv7_op
