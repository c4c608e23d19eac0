#pragma once

#include "hone/op/plan.hpp"
#include "templates/rwkv7/model/weights.hpp"

namespace hone::rwkv7_op {

/// Half of fp16's range, which leaves room for rounding.
constexpr float kF16Headroom = 0x1p15F;

/// Raises the layers' exponents from zero until no tokens can take a mix, or a product that is
/// linear in one, past `limit`.
Plan headroom_plan(const WeightLayout& layout, DType type, Ref weights, float limit);

/// The last norm has no exponent. This raises the int at `excess` if it would need one.
Launch last_norm_excess_step(const WeightLayout& layout, DType type, Ref weights, Ref excess,
                             float limit);

}  // namespace hone::rwkv7_op
