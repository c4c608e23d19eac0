#pragma once

#include "hone/op/op.hpp"
#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

std::vector<Check> model_checks(const Pass& pass);

/// The pass in fp64. It leaves the logits and then the states in `expected`.
Plan exact_model_plan(const Pass& pass, Ref expected);

}  // namespace hone::rwkv7_op
