// Converts a layer's weights to the tiles and the table of WeightLayout. Any bias may be null, and
// so may the norm's weight. If SCALED, it chooses the units from what bound_weights.cuh has found.
//
// Constants: as in form.cuh; WEIGHT and NORM, the types that it reads; HEAD_WIDTH, before padding.
#include "common/tile/packed.cuh"
#include "common/tile/reduce.cuh"
#include "pair/kernels/form.cuh"
#include "pair/kernels/units.cuh"

namespace hone::pair_op {

/// What 1 stands for in a linear layer's packed weights, and in its accumulators.
struct LinearUnits {
  float weight = 1;
  float sum = 1;
};

/// One output channel of a linear layer, or zeros if it has no weights.
struct Neuron {
  const WEIGHT* weights = nullptr;
  const WEIGHT* bias = nullptr;
  LinearUnits units = {};

  __device__ __forceinline__ float weight(int input) const {
    return weights != nullptr && input >= 0 ? to_float(weights[input]) / units.weight : 0;
  }
  __device__ __forceinline__ float offset() const {
    return bias != nullptr ? to_float(*bias) / units.sum : 0;
  }
};

struct Linear {
  const WEIGHT* weight;
  const WEIGHT* bias;
  LinearUnits units = {};
  float reach = 0;  ///< No output is larger.

  /// The whole warp calls this. `index` is the layer's place among the arguments.
  __device__ __forceinline__ static Linear of(const WEIGHT* weight, const WEIGHT* bias,
                                              const u8* packed, int index, float input_unit) {
    if constexpr (SCALED == 0) return {weight, bias};
    const auto* parts = reinterpret_cast<const LinearBounds*>(packed + kBoundsOffset);
    LinearBounds bounds{};
#pragma unroll
    for (int first = 0; first < kBoundParts; first += 32) {
      const LinearBounds part = parts[index * kBoundParts + first + lane_id()];
      bounds = {fmaxf(bounds.weight, part.weight), fmaxf(bounds.output, part.output)};
    }
    const float unit = unit_for(max_over_lanes(bounds.weight));
    return {weight, bias, {unit, unit * input_unit}, max_over_lanes(bounds.output)};
  }

  __device__ __forceinline__ Neuron neuron(int output, int inputs) const {
    if (output < 0 || weight == nullptr) return {};
    return {weight + output * inputs, bias != nullptr ? bias + output : nullptr, units};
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
    Packed<HALF, 2>::of([&](int i) {
      return value(tile, channel_at(row), channel_at(column) + i);
    }).store(reinterpret_cast<HALF*>(place));
  });
}

template <class Value>
__device__ __forceinline__ void pack_table(u8* packed, int first, int count, Value value) {
  float* table = reinterpret_cast<float*>(packed + kTableOffset) + first;
  for_each_index(count, [&](i64 i) { table[i] = value(static_cast<int>(i)); });
}

/// Returns the unit of the norm's output.
__device__ __forceinline__ float pack_norm(u8* packed, const NORM* weight, const NORM* bias) {
  const auto value = [&](int i) {
    const NORM* given = i < kNormBias ? weight : bias;
    if (i % kPaddedDim >= DIM) return 0.0F;
    return given != nullptr ? to_float(given[i % kPaddedDim]) : i < kNormBias ? 1.0F : 0.0F;
  };
  float unit = 1;
  if constexpr (SCALED != 0) {
    float largest = 0;
    for (int i = lane_id(); i < DIM; i += 32)
      largest = fmaxf(largest, sqrtf(DIM) * fabsf(value(i)) + fabsf(value(kNormBias + i)));
    unit = unit_for(max_over_lanes(largest));
  }
  pack_table(packed, 0, 2 * kPaddedDim, [&](int i) { return value(i) / unit; });
  return unit;
}

__device__ __forceinline__ void put_factors(u8* packed, const LayerFactors& factors) {
  if (SCALED != 0 && blockIdx.x == 0 && thread_id() == 0)
    *reinterpret_cast<LayerFactors*>(packed + kFactorsOffset) = factors;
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
  const float of_norm = pack_norm(packed, norm_weight, norm_bias);
  constexpr bool kIsRelu = kActivation == Activation::relu;
  const Linear second = Linear::of(up, up_bias, packed, 1, of_norm);
  const Linear first = kIsRelu ? second : Linear::of(gate, gate_bias, packed, 0, of_norm);
  const float of_hidden = unit_for((kIsRelu ? 1 : first.reach) * second.reach);
  const Linear last = Linear::of(down, down_bias, packed, 2, of_hidden);
  put_factors(packed, {first.units.sum, second.units.sum / of_hidden, last.units.sum});
  pack_mlp(packed, first, second, last);
}

extern "C" __global__ void pair_pack_attention(
    u8* packed, const NORM* norm_weight, const NORM* norm_bias, const WEIGHT* pair,
    const WEIGHT* pair_bias, const WEIGHT* query, const WEIGHT* query_bias, const WEIGHT* key,
    const WEIGHT* key_bias, const WEIGHT* value, const WEIGHT* value_bias, const WEIGHT* gate,
    const WEIGHT* gate_bias, const WEIGHT* out, const WEIGHT* out_bias) {
  let_next_kernel_start();
  const float of_norm = pack_norm(packed, norm_weight, norm_bias);
  const Linear b = Linear::of(pair, pair_bias, packed, 0, of_norm);
  const Linear q = Linear::of(query, query_bias, packed, 1, of_norm);
  const Linear k = Linear::of(key, key_bias, packed, 2, of_norm);
  const Linear v = Linear::of(value, value_bias, packed, 3, of_norm);
  const Linear g = Linear::of(gate, gate_bias, packed, 4, of_norm);
  // The attention's output stays in v's unit.
  const PlaneUnits planes{unit_for(q.reach), unit_for(k.reach), unit_for(v.reach)};
  const Linear last = Linear::of(out, out_bias, packed, 5, planes.v);
  put_factors(packed,
              {.activated = g.units.sum,
               .output = last.units.sum,
               .pair_bias = b.units.sum,
               .heads = {q.units.sum / planes.q, k.units.sum / planes.k, v.units.sum / planes.v},
               .planes = {planes.q, planes.k, 1}});
  pack_mlp(packed, g, {}, last);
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
