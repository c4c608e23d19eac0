#pragma once

#include "hone/rwkv7_model.hpp"

namespace hone::rwkv7 {

/// A checkpoint's tensors as the one array that `rwkv7.model` takes. Throws, naming the tensor, if
/// one is missing, misshapen, left over or too large for `type`.
Buffer load_weights(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors,
                    const ModelSizes& sizes, DType type);

}  // namespace hone::rwkv7
