#pragma once

#include "hone/rwkv7_model.hpp"

namespace hone::rwkv7 {

/// The slot that a sequence starts from: each layer's `time_state` in its heads, and zeros in its
/// token shifts. Throws, naming the tensor, if one is missing, misshapen, left over or not finite.
std::vector<float> tuned_slot(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors,
                              const ModelSizes& sizes, TunedLayout layout);

/// The matrices are square, so only a file's name can tell. Throws if it does not.
TunedLayout tuned_layout_of(const std::filesystem::path& file);

}  // namespace hone::rwkv7
