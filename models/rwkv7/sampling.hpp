#pragma once

#include "hone/rwkv7_model.hpp"

namespace hone::rwkv7 {

constexpr std::string_view kSampleOp = "rwkv7.sample";

/// The op's operands. With `is_stop` and `slots`, a row that draws a stop id loses its slot.
std::array<Argument, 9> sample_arguments(i64* ids, const float* logits, const i64* seeds,
                                         i64 position, const Sampling& sampling,
                                         const std::uint8_t* is_stop = nullptr,
                                         int* slots = nullptr);

}  // namespace hone::rwkv7
