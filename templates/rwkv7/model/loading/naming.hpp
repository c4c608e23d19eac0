// The names that publishers give RWKV's tensors.
#pragma once

#include <span>
#include <string>

#include "hone/named_tensor.hpp"

namespace hone::rwkv7_op {

/// flash-linear-attention's is the one of the checkpoints on Hugging Face.
enum class Naming { blinkdl, fla };

Naming naming_of(std::span<const NamedTensor> tensors);

/// What a naming calls the tensor that BlinkDL calls `name`.
std::string name_in(Naming naming, const std::string& name);

/// Throws, naming the form, if the tensors are of another version of RWKV or are not just weights.
void refuse_other_forms(std::span<const NamedTensor> tensors);

}  // namespace hone::rwkv7_op
