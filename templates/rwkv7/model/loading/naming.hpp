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

/// Whether it is a layer's part of a tuned state, which the sequences start from.
bool is_tuned_state(const NamedTensor& tensor);

/// Throws, naming the form, if the tensors are of another version or a variant of RWKV, or hold an
/// adapter.
void refuse_other_forms(std::span<const NamedTensor> tensors);

}  // namespace hone::rwkv7_op
