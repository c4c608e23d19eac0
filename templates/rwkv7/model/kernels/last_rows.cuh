// Only each sequence's last token gives logits, so the last layer's output projection and channel
// mix need only that token, and the one before it for the token shift. This makes a pass of those.
//
// Constants: TYPE; CHANNELS.
#include "rwkv7/model/kernels/row_norm.cuh"

namespace hone::rwkv7_op {

/// A block copies one row, from the arrays named `all_`, and writes its part of the new tables. A
/// sequence of one token starts at the second of its two rows.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_last_rows(float* x, TYPE* gated, float* unrounded, Sequence* sequences, RowPlace* places,
                    const float* all_x, const TYPE* all_gated, const float* all_unrounded,
                    const Sequence* all_sequences) {
  const auto row = static_cast<int>(blockIdx.x);
  const Sequence sequence = all_sequences[row / 2];
  const int source = sequence.first_row + max(sequence.length - 2 + row % 2, 0);
  wait_for_previous_kernel();
  const auto copy = [&](auto* to, const auto* from) {
    const auto eight = load_own(from, source);
    if (has_channels()) eight.store(to + i64{row} * CHANNELS + own_channel());
  };
  copy(x, all_x);
  copy(gated, all_gated);
  copy(unrounded, all_unrounded);
  if (thread_id() != 0) return;
  const bool is_first = min(sequence.length, 2) == 2 - row % 2;
  places[row] = {is_first ? sequence.slot : -1, row | 1};
  if (row % 2 == 0) sequences[row / 2] = {row, 2, sequence.slot};
}

}  // namespace hone::rwkv7_op
