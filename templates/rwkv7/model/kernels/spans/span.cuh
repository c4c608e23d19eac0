// One span of one head of one sequence.
//
// Constants: CHANNELS; SPANS.
#pragma once

#include "rwkv7/model/kernels/exponents.cuh"
#include "rwkv7/model/kernels/spans/layout.hpp"

namespace hone::rwkv7_op {

constexpr int kHeads = CHANNELS / kHead;

struct Span {
  /// They are numbered span by span, then head by head.
  __device__ __forceinline__ Span(const Sequence* sequences, int number)
      : index(number % SPANS), first_channel(number / SPANS % kHeads * kHead) {
    const Sequence sequence = sequences[number / SPANS / kHeads];
    const int length = span_length(sequence.length, SPANS);
    tokens = min(length, sequence.length - index * length);
    start = i64{sequence.first_row + index * length} * CHANNELS + first_channel;
    slot = sequence.slot;
    is_last = (index + 1) * length >= sequence.length;
  }

  /// Of its head, among a layer's states in the first slot.
  template <class State>
  __device__ __forceinline__ State* state(State* heads, i64 slot_size) const {
    return heads + slot * slot_size + first_channel * kHead;
  }

  int index;
  int first_channel;
  int tokens;  ///< Not positive if it has none.
  int slot;
  bool is_last;  ///< Of those that have tokens.
  i64 start;     ///< Of its first token's channels, in an array of [rows, C].
};

/// The spans' states are divided by 2 to this power, as k times v is.
__device__ __forceinline__ int state_exponent(const TYPE* layer) {
  constexpr long long kExponents = LayerLayout{CHANNELS, 0, {}}.exponents();
  const auto* exponents = reinterpret_cast<const int*>(layer + kExponents);
  return exponent_of(exponents, Exponent::k) + exponent_of(exponents, Exponent::v);
}

}  // namespace hone::rwkv7_op
