// The start of a pass whose sequences differ in length. A block takes one row.
//
// The plan's counts are only limits, and the true ones are read here. Rows of kPaddingToken at the
// end belong to no sequence, and a sequence that starts at or after the first of them is empty.
// Those rows are NaN throughout the pass. No other row reads them, and no state does.
//
// Constants: TYPE; CHANNELS.
#include "rwkv7/model/kernels/row_norm.cuh"

namespace hone::rwkv7_op {

/// Of the indices below `count`, the first where `holds` does, if it does from there on.
template <class Holds>
__device__ __forceinline__ int first_where(int count, Holds holds) {
  int first = 0;
  while (first < count) {
    const int middle = (first + count) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

struct RaggedBatch {
  const int* starts;
  const int* slots;  ///< Null for 0, 1, 2 and so on.
  int batch;
  int slot_count;
  int used_rows;

  __device__ __forceinline__ int start(int number) const {
    return number == batch ? used_rows : min(starts[number], used_rows);
  }

  __device__ __forceinline__ Sequence sequence(int number) const {
    const int first = start(number);
    const int length = start(number + 1) - first;
    const int slot = slots == nullptr ? number : slots[number];
    if (slot < 0 || slot >= slot_count) return {length > 0 ? first : 0, 0, -1};
    return {length > 0 ? first : 0, length, slot};
  }

  /// Its place once each run of 1024 sequences is sorted, longest first. The whole block calls it.
  __device__ __forceinline__ int rank(int number) const {
    constexpr int kRun = 1024;
    const int length = sequence(number).length;
    int place = number / kRun * kRun;
    const int end = min(place + kRun, batch);
    for (int first = place; first < end; first += kThreads) {
      const int other = first + thread_id();
      const int others = other < end ? sequence(other).length : -1;
      place += __syncthreads_count(others > length || (others == length && other < number) ? 1 : 0);
    }
    return place;
  }
};

/// As rwkv7_embed. The heads take the sequences from `longest_first`, so that a prompt's long run
/// overlaps the work of those that decode. The first `prompt_count` go to `prompts` instead, if
/// they are long enough for the chunked wkv. A sequence is empty in the table that does not get it.
extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_embed_ragged(float* x, float* delta, Sequence* sequences, RowPlace* places,
                       const i64* tokens, const int* starts, const int* slots,
                       const TYPE* norm_weight, const TYPE* embeddings, int vocabulary, int batch,
                       int slot_count, Sequence* longest_first, Sequence* prompts,
                       int prompt_count) {
  const auto row = static_cast<int>(blockIdx.x);
  const RaggedBatch all{starts, slots, batch, slot_count,
                        first_where(static_cast<int>(gridDim.x),
                                    [&](int at) { return tokens[at] == kPaddingToken; })};
  // A plan has at least as many rows as sequences.
  if (row < batch) {
    const int rank = all.rank(row);
    if (thread_id() == 0) {
      const Sequence sequence = sequences[row] = all.sequence(row);
      const bool is_prompt = rank < prompt_count && sequence.length > kWkvChunk;
      longest_first[rank] = is_prompt ? Sequence{} : sequence;
      if (rank < prompt_count) prompts[rank] = is_prompt ? sequence : Sequence{};
    }
  }

  const Sequence own =
      all.sequence(first_where(batch - 1, [&](int number) { return all.start(number + 1) > row; }));
  const bool is_inside = row < all.used_rows && own.length > 0;
  if (thread_id() == 0)
    places[row] = {is_inside && row == own.first_row ? own.slot : -1,
                   is_inside ? own.first_row + own.length - 1 : row};
  const i64 token = tokens[row];
  start_row(x, delta, row, token, is_inside && token >= 0 && token < vocabulary, norm_weight,
            embeddings);
}

}  // namespace hone::rwkv7_op
