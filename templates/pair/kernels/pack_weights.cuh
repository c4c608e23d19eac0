// Converts a layer's weights to the tiles and the table of WeightLayout. Any bias may be null, and
// so may the norm's weight.
//
// Constants: as in form.cuh; WEIGHT and NORM, the types that it reads; HEAD_WIDTH, before padding.
#include "common/thread.cuh"
#include "pair/kernels/form.cuh"
#include "pair/kernels/parts.cuh"

namespace hone::pair_op {

/// One output channel of a linear layer, or zeros if it has no weights.
struct Neuron {
  const WEIGHT* weights = nullptr;
  const WEIGHT* bias = nullptr;

  __device__ __forceinline__ float weight(int input) const {
    return weights != nullptr && input >= 0 ? to_float(weights[input]) : 0;
  }
  __device__ __forceinline__ float offset() const { return bias != nullptr ? to_float(*bias) : 0; }
};

struct Linear {
  const WEIGHT* weight;
  const WEIGHT* bias;

  __device__ __forceinline__ Neuron neuron(int output, int inputs) const {
    if (output < 0 || weight == nullptr) return {};
    return {weight + output * inputs, bias != nullptr ? bias + output : nullptr};
  }
};

// Each gives the caller's index of a channel, or -1 for padding.

__device__ __forceinline__ int outer_index(int channel) { return channel < DIM ? channel : -1; }

__device__ __forceinline__ int hidden_index(int channel) {
  const bool is_real = channel < HIDDEN && channel % WIDTH < HEAD_WIDTH;
  return is_real ? channel / WIDTH * HEAD_WIDTH + channel % WIDTH : -1;
}

/// Fills `count` tiles that are `pitch` bytes apart with value(tile, row's and column's channel).
template <int kRows, int kColumns, class Value>
__device__ __forceinline__ void pack_tiles(u8* first, int count, int pitch, Value value) {
  for_each_index(count * kRows * kColumns / 2, [&](i64 word) {
    const int index = 2 * static_cast<int>(word);
    const int tile = index / (kRows * kColumns);
    const int row = index / kColumns % kRows;
    const int column = index % kColumns;
    u8* place = first + tile * pitch + OperandTile<HALF, kRows, kColumns>::offset(row, column);
    store_parts<PARTS>(reinterpret_cast<Packed<HALF, 2>*>(place), kPartBytes / 4,
                       [&](int i) { return value(tile, channel_at(row), channel_at(column) + i); });
  });
}

template <class Value>
__device__ __forceinline__ void pack_table(u8* packed, int first, int count, Value value) {
  float* table = reinterpret_cast<float*>(packed + kTableOffset) + first;
  for_each_index(count, [&](i64 i) { table[i] = value(static_cast<int>(i)); });
}

__device__ __forceinline__ void pack_norm(u8* packed, const NORM* weight, const NORM* bias) {
  pack_table(packed, 0, 2 * kPaddedDim, [&](int i) {
    const NORM* given = i < kNormBias ? weight : bias;
    if (i % kPaddedDim >= DIM) return 0.0F;
    return given != nullptr ? to_float(given[i % kPaddedDim]) : i < kNormBias ? 1.0F : 0.0F;
  });
}

/// The activation is applied to `first`. Only SwiGLU has a `second`.
__device__ __forceinline__ void pack_mlp(u8* packed, Linear first, Linear second, Linear down) {
  const auto up_neuron = [&](int chunk, int row) {
    const Linear layer = row < CHUNK ? first : second;
    return layer.neuron(hidden_index(chunk * CHUNK + row % CHUNK), DIM);
  };
  const auto down_neuron = [&](int channel) {
    return down.neuron(outer_index(channel), HIDDEN / WIDTH * HEAD_WIDTH);
  };
  pack_tiles<kUpRows, kPaddedDim>(
      packed, kPasses * kChunks, kChunkBytes, [&](int tile, int row, int column) {
        return up_neuron(tile % kChunks, row).weight(outer_index(column));
      });
  pack_tiles<COLUMNS, CHUNK>(packed + sizeof(UpTile), kPasses * kChunks, kChunkBytes,
                             [&](int tile, int row, int column) {
                               return down_neuron(tile / kChunks * COLUMNS + row)
                                   .weight(hidden_index(tile % kChunks * CHUNK + column));
                             });
  if constexpr (BIASED != 0) {
    pack_table(packed, kDownBias, kPaddedDim, [&](int i) { return down_neuron(i).offset(); });
    pack_table(packed, kUpBias, kChunks * kUpRows,
               [&](int i) { return up_neuron(i / kUpRows, i % kUpRows).offset(); });
  }
}

extern "C" __global__ void pair_pack_transition(u8* packed, const NORM* norm_weight,
                                                const NORM* norm_bias, const WEIGHT* gate,
                                                const WEIGHT* gate_bias, const WEIGHT* up,
                                                const WEIGHT* up_bias, const WEIGHT* down,
                                                const WEIGHT* down_bias) {
  let_next_kernel_start();
  pack_norm(packed, norm_weight, norm_bias);
  const Linear second{up, up_bias};
  pack_mlp(packed, kActivation == Activation::relu ? second : Linear{gate, gate_bias}, second,
           {down, down_bias});
}

extern "C" __global__ void pair_pack_attention(
    u8* packed, const NORM* norm_weight, const NORM* norm_bias, const WEIGHT* pair,
    const WEIGHT* pair_bias, const WEIGHT* query, const WEIGHT* query_bias, const WEIGHT* key,
    const WEIGHT* key_bias, const WEIGHT* value, const WEIGHT* value_bias, const WEIGHT* gate,
    const WEIGHT* gate_bias, const WEIGHT* out, const WEIGHT* out_bias) {
  let_next_kernel_start();
  pack_norm(packed, norm_weight, norm_bias);
  pack_mlp(packed, {gate, gate_bias}, {}, {out, out_bias});
  const Linear b{pair, pair_bias};
  const Linear q{query, query_bias};
  const Linear k{key, key_bias};
  const Linear v{value, value_bias};
  const auto neuron = [&](int row) {
    if (row < kFrontChunk) return b.neuron(row < HIDDEN / WIDTH ? row : -1, DIM);
    const int which = (row - kFrontChunk) / HIDDEN;
    const Linear layer = which == 0 ? q : which == 1 ? k : v;
    return layer.neuron(which < 3 ? hidden_index((row - kFrontChunk) % HIDDEN) : -1, DIM);
  };
  pack_tiles<kFrontChunk, kPaddedDim>(
      packed + kFrontOffset, kFrontChunks, sizeof(FrontTile), [&](int tile, int row, int column) {
        return neuron(tile * kFrontChunk + row).weight(outer_index(column));
      });
  if constexpr (BIASED != 0) {
    pack_table(packed, kFrontBias, kFrontChunks * kFrontChunk,
               [&](int row) { return neuron(row).offset(); });
  }
}

}  // namespace hone::pair_op
