// Packs TriMul's weights as layout.hpp says: fp16, in the order and layout of a WeightStream.
//
// The first layer norm's weight is folded into the rows that meet x, and its bias into their
// biases. Rows of a and b are also scaled so that no gated value can exceed gated_bound(), and rows
// of the output to fill fp16's range. One warp packs one row.
//
// Constants: as in form.cuh; WEIGHT, the type of the linear layers; NORM, that of the layer norms;
// MASK; PACKINGS, the set of them to make.
#include "common/tile/shared_tile.cuh"
#include "trimul/kernels/gates.cuh"
#include "trimul/kernels/mask_search.cuh"

namespace hone::trimul_op {

template <class T>
__device__ __forceinline__ float element_or(const T* array, int index, float absent) {
  return array == nullptr ? absent : to_float(array[index]);
}

/// The layers that meet x are the projections to a and b, then the gates of a, b and the output.
constexpr int kFirstGate = 2;
constexpr int kLayersOfX = 5;

/// As one parameter, so that a warp finds its layers by an index and not by branches. The layer
/// norms' arrays and the biases may be null.
struct Weights {
  const NORM* norm_weight;
  const NORM* norm_bias;
  const WEIGHT* matrices[kLayersOfX];
  const NORM* out_norm_weight;
  const NORM* out_norm_bias;
  const WEIGHT* out_matrix;
  const WEIGHT* biases[kLayersOfX];
  const WEIGHT* out_bias;
};

// Where x nearly cancels a bias, `full` would notice the rounding of this sum.
#if PARTS == 1
using Shift = float;
#else
using Shift = double;
#endif

/// A lane's share of a row of `kKTiles` k-tiles. The kernel's time is all latency, so every load is
/// made at the start, and just once.
template <int kKTiles>
struct RowShare {
  float values[2 * kKTiles];

  /// Of an array with `size` elements, or `absent` in each place if it is null. Padding is zero.
  template <class T, class IndexAt>
  static __device__ __forceinline__ RowShare load(const T* array, int size, IndexAt index_at,
                                                  float absent = 0) {
    RowShare share;
#pragma unroll
    for (int i = 0; i < 2 * kKTiles; ++i) {
      const int index = index_at(i / 2 * kTileK + 2 * lane_id()) + i % 2;
      share.values[i] = index < size ? element_or(array, index, absent) : 0;
    }
    return share;
  }

  /// Takes in the weight of a layer norm before it, and returns what that norm's bias adds.
  __device__ __forceinline__ Shift fold(const RowShare& norm_weight, const RowShare& norm_bias) {
    Shift shift = 0;
#pragma unroll
    for (int i = 0; i < 2 * kKTiles; ++i) {
      shift += Shift{values[i]} * norm_bias.values[i];
      values[i] *= norm_weight.values[i];
    }
    return sum_over_lanes(shift);
  }

  __device__ __forceinline__ float sum() const {
    float own = 0;
#pragma unroll
    for (const float value : values) own += value;
    return sum_over_lanes(own);
  }

  /// Scales the values, which sum to `before`, and adds the same to each so that they sum to
  /// `after`. None is padding.
  __device__ __forceinline__ void level(float scale, float before, float after) {
    const float shift = (after - scale * before) / (kKTiles * kTileK);
    float carry = 0;
#pragma unroll
    for (float& value : values) {
      // Values that are nearly all shift would round the same way, so each makes up for the last.
      const bool carries = fabsf(value * scale) < fabsf(shift) / 16;
      value = fmaf(value, scale, shift) + (carries ? carry : 0);
      if (carries) carry = value - unpack<f16>(pack<f16>(value, 0)).x;
    }
  }

  __device__ __forceinline__ float largest() const {
    float found = 1e-30F;
#pragma unroll
    for (const float value : values) found = fmaxf(found, fabsf(value));
    return max_over_lanes(found);
  }

  template <WeightStream kStream>
  __device__ __forceinline__ void write(u8* stream, u32 row, float scale) const {
    u8* unit = stream + row / kStream.chunk_rows * kStream.chunk_bytes() +
               swizzled(row % kStream.chunk_rows, lane_id() / 4);
#pragma unroll
    for (int k_tile = 0; k_tile < kKTiles; ++k_tile) {
      u32 parts[PARTS];
      split_pair<f16>(parts, {values[2 * k_tile] * scale, values[2 * k_tile + 1] * scale});
#pragma unroll
      for (int term = 0; term < kStream.terms(); ++term) {
        u8* words = unit + (term * kKTiles + k_tile) * kStream.k_tile_bytes();
        reinterpret_cast<u32*>(words)[lane_id() % 4] = parts[kStream.weight_part(term)];
      }
    }
  }
};

using ShareOfX = RowShare<Packing{kForm, kSmallChunk}.of_x(1).k_tiles_per_term()>;
using ShareOfT = RowShare<Packing{kForm, kSmallChunk}.of_t().k_tiles_per_term()>;

__device__ __forceinline__ int column_of(int position, bool is_streamed) {
  return is_streamed ? position : column_at(position);
}

template <class T>
__device__ __forceinline__ ShareOfX load_columns(const T* array, bool is_streamed,
                                                 float absent = 0) {
  return ShareOfX::load(
      array, DIM, [=](int position) { return column_of(position, is_streamed); }, absent);
}

/// A row of a linear layer that meets x.
struct RowOfX {
  static constexpr float kMostReach = 0x1p16F;

  ShareOfX weights;
  float bias;
  /// The most that x can add, by Cauchy-Schwarz: a normalised row is at most sqrt(DIM) long.
  float reach = 0;
  float sum = 0;  ///< Of the weights. It is found early, so that its shuffles overlap the others.

  __device__ __forceinline__ RowOfX(const Weights& all, u32 layer, int channel, bool is_streamed)
      : weights(load_columns(all.matrices[layer] + channel * DIM, is_streamed)),
        bias(element_or(all.biases[layer], channel, 0)) {}

  __device__ __forceinline__ void fold(const ShareOfX& norm_weight, const ShareOfX& norm_bias) {
    bias = static_cast<float>(bias + weights.fold(norm_weight, norm_bias));
    float squares = 1e-37F;  // A root by way of its reciprocal must not meet a zero.
#pragma unroll
    for (const float weight : weights.values) squares = fmaf(weight, weight, squares);
    constexpr float kRounding = 1.002F;
    squares = DIM * sum_over_lanes(squares);
    reach = kRounding * squares * fast_rsqrt(squares);
    sum = weights.sum();
  }

  __device__ __forceinline__ bool is_steep() const { return PARTS == 1 && reach > kMostReach; }

  /// Keeps a gate's weights within fp16. Such a gate is a step, and stays one: it changes only for
  /// sums that the rounding of x could move as far.
  __device__ __forceinline__ void limit_steepness() {
    constexpr float kSaturated = 20;
    const float factor = kMostReach / reach;
#pragma unroll
    for (float& weight : weights.values) weight *= factor;
    // A constant row of x meets the bias alone.
    if (fabsf(bias) > kSaturated) bias = copysignf(fmaxf(factor * fabsf(bias), kSaturated), bias);
    reach = kMostReach;
    sum *= factor;
  }
};

/// How far a gate of a or b can open. The projection's weights make up for that, but fp16 lets them
/// do so only down to kShut. Below it a sigmoid is an exponential, so the bias is raised instead.
struct Opening {
  static constexpr float kShut = -9.6F;
  static constexpr float kOpen = 17;  ///< From here a sigmoid is 1 in fp32.

  float bias;         ///< As it is packed.
  float widest;       ///< With that bias.
  float lowered = 1;  ///< The true gate over the packed one.

  __device__ __forceinline__ explicit Opening(const RowOfX& gate) {
    const bool is_raised = gate.bias + gate.reach < kShut;
    bias = is_raised ? kShut - gate.reach : gate.bias;
    if (bias > kOpen + gate.reach) bias = kOpen + gate.reach;
    widest = fast_reciprocal(1 + fast_exp2(kGateFactor * (is_raised ? kShut : bias + gate.reach)));
    if (is_raised) [[unlikely]]
      lowered = expf(gate.bias - bias) * (1 + expf(bias)) / (1 + expf(gate.bias));
  }
};

/// Returns the row's bias.
template <Packing kPacking>
__device__ __forceinline__ float pack_row_of_x(u8* packed, u32 row, const Weights& weights) {
  constexpr float kSmallestBound = 1e-15F;  // All zeros must not make a division by zero.
  constexpr int kSideRows = kPacking.side_chunks() * kPacking.chunk_rows;
  const u32 side = min(row / kSideRows, 2U);
  const u32 within = row - side * kSideRows;
  const bool is_gate = side == 2 || within / 8 % 2 != 0;
  const bool is_wide = side == 2 && kForm.gates_after;
  const int channel = is_wide     ? column_of(within, kPacking.is_streamed)
                      : side == 2 ? within
                                  : within / 16 * 8 + within % 8;
  const bool is_padding = channel >= (is_wide ? DIM : HIDDEN);
  constexpr WeightStream kStream = kPacking.of_x(kPacking.first_out_chunk());
  constexpr int kOffset = kPacking.weight_offset(0);
  const auto write = [&](const ShareOfX& share, float scale) {
    if constexpr (PARTS == 1) return share.write<kStream>(packed + kOffset, row, scale);
    // A gate may be too steep for fp16, and `full` cannot flatten it.
    const float unit = fmaxf(power_of_two_below(share.largest() * fabsf(scale)) * 0x1p-14F, 1);
    share.write<kStream>(packed + kOffset, row, scale / unit);
    constexpr int kUnitOffset = kPacking.x_unit_offset(0);
    if (lane_id() == 0) reinterpret_cast<float*>(packed + kUnitOffset)[row] = unit;
  };
  if (is_padding) [[unlikely]] {
    write({}, 0);
    return 0;
  }

  const ShareOfX norm_weight = load_columns(weights.norm_weight, kPacking.is_streamed, 1);
  const ShareOfX norm_bias = load_columns(weights.norm_bias, kPacking.is_streamed);
  RowOfX own(weights, side + (is_gate ? kFirstGate : 0), channel, kPacking.is_streamed);
  RowOfX of_gate(weights, kFirstGate + side, channel, kPacking.is_streamed);
  own.fold(norm_weight, norm_bias);
  of_gate.fold(norm_weight, norm_bias);
  if (of_gate.is_steep()) [[unlikely]] {
    of_gate.limit_steepness();
    if (is_gate) own.limit_steepness();
  }
  const Opening opening(of_gate);
  // A gate's NaN reaches the values through this.
  const float bound = fmaxf(own.reach + fabsf(own.bias), kSmallestBound) * opening.widest;
  const float scale = is_gate ? kGateFactor : gated_bound() / bound;
  const float bias = (is_gate && side < 2 ? opening.bias : own.bias) * scale;
  if constexpr (kPacking.is_streamed)
    own.weights.level(scale, own.sum, side < 2 ? bias / kNormOffset : 0);
  write(own.weights, kPacking.is_streamed ? 1 : scale);
  // Every packing finds the same bounds, and the last of the set writes them.
  constexpr int kOwn = kPacking.is_streamed                 ? kStreamedPacking
                       : kPacking.chunk_rows == kLargeChunk ? kLargePacking
                                                            : kSmallPacking;
  if (!is_gate && lane_id() == 0 && PACKINGS < 2 * kOwn)
    reinterpret_cast<PackedHeader*>(packed)->bound[side][channel] = bound * opening.lowered;
  return bias;
}

template <class T>
__device__ __forceinline__ ShareOfT load_channels(const T* array, float absent = 0) {
  return ShareOfT::load(
      array, HIDDEN, [](int position) { return position; }, absent);
}

/// With the gate after, back.cuh rounds the layer norm of t to fp16. This is what 1 stands for
/// there.
__device__ __forceinline__ float unit_of_norm(const Weights& weights) {
  if (!kForm.gates_after) return 1;
  const float bound = sqrtf(HIDDEN) * load_channels(weights.out_norm_weight, 1).largest() +
                      load_channels(weights.out_norm_bias).largest();
  return power_of_two_below(bound) * 0x1p-14F;
}

template <Packing kPacking>
__device__ __forceinline__ float pack_row_of_t(u8* packed, int row, const Weights& weights) {
  constexpr int kOffset = kPacking.weight_offset(kPacking.first_out_chunk());
  const int column = column_of(row, kPacking.is_streamed);
  const bool is_padding = column >= DIM;
  const float left_unit = kPacking.is_streamed ? 1 : unit_of_norm(weights);
  ShareOfT share = load_channels(is_padding ? nullptr : weights.out_matrix + column * HIDDEN);
  float bias = is_padding ? 0 : element_or(weights.out_bias, column, 0);
  if constexpr (kPacking.is_streamed && kForm.gates_after)
    bias += static_cast<float>(share.fold(load_channels(weights.out_norm_weight, 1),
                                          load_channels(weights.out_norm_bias)));
  const float unit = power_of_two_below(share.largest()) * 0x1p-14F;
  share.write<kPacking.of_t()>(packed + kOffset, row, 1 / unit);
  constexpr int kUnitOffset = kPacking.unit_offset();
  if (lane_id() == 0) reinterpret_cast<float*>(packed + kUnitOffset)[row] = unit * left_unit;
  return bias;
}

template <Packing kPacking>
__device__ __forceinline__ void pack_row(u8* packed, int row, const Weights& weights) {
  constexpr int kRowsOfX = kPacking.first_out_chunk() * kPacking.chunk_rows;
  constexpr int kBiasOffset = kPacking.bias_offset(0);
  const float bias = row < kRowsOfX ? pack_row_of_x<kPacking>(packed, row, weights)
                                    : pack_row_of_t<kPacking>(packed, row - kRowsOfX, weights);
  if (lane_id() == 0) reinterpret_cast<float*>(packed + kBiasOffset)[row] = bias;
}

/// Any blocks after those that pack search the mask of a call.
extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_pack(u8* packed, const __grid_constant__ Weights weights, float epsilon,
                float* mask_parts, const MASK* mask, int pairs, int parts) {
  let_next_kernel_start();
  constexpr int kBlocks = pack_blocks(kForm, PACKINGS);
  if (const int part = static_cast<int>(blockIdx.x) - kBlocks; part >= 0)
    return search_mask(mask_parts, part, mask, pairs, parts);
  constexpr int kSmallEnd = packed_rows(kForm, kSmallPacking, PACKINGS);
  constexpr int kLargeEnd = kSmallEnd + packed_rows(kForm, kLargePacking, PACKINGS);
  constexpr int kStreamedEnd = kLargeEnd + packed_rows(kForm, kStreamedPacking, PACKINGS);
  const int row = static_cast<int>(blockIdx.x) * (kPackThreads / 32) + warp_id();
  if (kSmallEnd > 0 && row < kSmallEnd) {
    pack_row<Packing{kForm, kSmallChunk}>(packed, row, weights);
  } else if (kLargeEnd > kSmallEnd && row < kLargeEnd) {
    pack_row<Packing{kForm, kLargeChunk}>(packed, row - kSmallEnd, weights);
  } else if (kStreamedEnd > kLargeEnd && row < kStreamedEnd) {
    pack_row<streamed_packing(kForm)>(packed, row - kLargeEnd, weights);
  } else {
    static_assert(kMaxHidden <= kPackThreads);
    const float scale = 1 / unit_of_norm(weights);
    const int channel = thread_id();
    if (channel >= HIDDEN) return;
    auto& header = *reinterpret_cast<PackedHeader*>(packed);
    header.norm_weight[channel] = scale * element_or(weights.out_norm_weight, channel, 1);
    header.norm_bias[channel] = scale * element_or(weights.out_norm_bias, channel, 0);
    if (channel == 0) header.epsilon = epsilon;
  }
}

}  // namespace hone::trimul_op
