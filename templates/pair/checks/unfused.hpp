// The references. Each writes its op's result as floats to `result`, from the op's own operands.
#pragma once

#include "templates/pair/problem.hpp"

namespace hone::pair_op {

/// fp32 and better, or with every result rounded as PyTorch does in the products' type. For
/// two parts that type is TF32.
enum class Arithmetic { exact, rounded };

Plan unfused_attention(const Attention& attention, Arithmetic arithmetic, Ref result);
Plan unfused_update(const Update& update, Arithmetic arithmetic, Ref result);
Plan unfused_transition(const Layer& layer, Arithmetic arithmetic, Ref result);

}  // namespace hone::pair_op
