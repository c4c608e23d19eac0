// How a prompt is cut into spans of tokens that run side by side. Plans and kernels include this.
//
// The recurrence is linear in the state. So a span can start from zeros, and beside that take the
// identity matrix through its steps with no values. With N and Y for the first's last state and
// outputs, and M and Q for the second's, a span that truly starts from S ends with S M + N, and its
// outputs are Y + Q S'. A sequence's first span starts from its real state.
#pragma once

#include "rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7_op {

/// The tokens of each span of a sequence. The last spans may have fewer, or none.
constexpr int span_length(int tokens, int spans) {
  return pieces(tokens, spans * kWkvChunk) * kWkvChunk;
}

/// What is kept of one span of one head. The first has only its last state, as the second's
/// `start`.
struct SpanStates {
  float local[kHead][kHead];       ///< N', with a key to a row.
  float transition[kHead][kHead];  ///< M'.
  float start[kHead * kHead];      ///< S, as a StartingState.
};

/// A chunk's operands and values take 22 KiB. The rest follows those of all the stages.
constexpr int span_shared_bytes(int stages) { return (22 * stages + 4 + stages / 4) << 10; }

/// The warpgroups that hold a state.
constexpr int span_consumers(int spans) { return spans > 1 ? 2 : 1; }

/// What a block takes of a span, once the spans are joined. A warp takes 16 tokens.
constexpr int kFinishedTokens = 64;

}  // namespace hone::rwkv7_op
