// Packs TriMul's weights as layout.hpp says: fp16, in the order and layout of a SlabStream.
//
// The first layer norm's weight is folded into the rows that meet x, and its bias into their
// biases. Rows of a and b are also scaled so that no gated value can exceed gated_bound(), and rows
// of the output to fill fp16's range. One warp packs one row.
//
// Constants: as in form.cuh; WEIGHT, the type of the linear layers; NORM, that of the layer norms.
#include "common/swizzle.cuh"
#include "trimul/gates.cuh"

namespace hone::trimul_op {

template <class T>
__device__ __forceinline__ float element_or(const T* array, int index, float absent) {
  return array == nullptr ? absent : to_float(array[index]);
}

struct Linear {
  const WEIGHT* matrix;
  const WEIGHT* bias;
};

struct Weights {
  const NORM* norm_weight;
  const NORM* norm_bias;
  Linear projections[2];  ///< Of a and b.
  Linear gates[3];        ///< Of a, b and the output.
  Linear out;
};

/// A warp writes one row of a stream; value_at(position) is asked for the padding too.
template <SlabStream kStream, class ValueAt>
__device__ __forceinline__ void write_row(u8* stream, int row, ValueAt value_at) {
  u8* unit = stream + row / kStream.chunk_rows * kStream.chunk_bytes() +
             swizzled(row % kStream.chunk_rows, lane_id() / 4);
#pragma unroll
  for (int slab = 0; slab < kStream.slabs_per_term(); ++slab) {
    const int position = slab * kSlabDepth + 2 * lane_id();
    float2 pair{value_at(position), value_at(position + 1)};
    u32 parts[PARTS];
    for (u32& part : parts) part = take_part<f16>(pair.x, pair.y);
#pragma unroll
    for (int term = 0; term < kStream.terms(); ++term) {
      u8* place = unit + (term * kStream.slabs_per_term() + slab) * kStream.slab_bytes();
      reinterpret_cast<u32*>(place)[lane_id() % 4] = parts[kStream.weight_part(term)];
    }
  }
}

/// A row of a linear layer that meets x, with the first layer norm folded in.
struct FoldedRow {
  const WEIGHT* row;  ///< Null for padding.
  const NORM* norm_weight;
  float bias;
  /// The most that x can add, by Cauchy-Schwarz: a normalised row is at most sqrt(DIM) long.
  float reach;

  __device__ __forceinline__ float operator()(int column) const {
    if (row == nullptr || column >= DIM) return 0;
    return to_float(row[column]) * element_or(norm_weight, column, 1);
  }
};

/// A channel's projection and its gate. Their loads go together.
__device__ __forceinline__ void fold(FoldedRow (&rows)[2], const Linear (&layers)[2], int channel,
                                     const Weights& weights) {
  float squares[2] = {};
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    rows[i] = {layers[i].matrix + channel * DIM, weights.norm_weight,
               lane_id() == 0 ? element_or(layers[i].bias, channel, 0) : 0};
  }
#pragma unroll 4
  for (int column = lane_id(); column < DIM; column += 32) {
    const float norm_weight = element_or(weights.norm_weight, column, 1);
    const float norm_bias = element_or(weights.norm_bias, column, 0);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float weight = to_float(rows[i].row[column]);
      squares[i] = fmaf(weight * norm_weight, weight * norm_weight, squares[i]);
      rows[i].bias = fmaf(weight, norm_bias, rows[i].bias);
    }
  }
  constexpr float kRounding = 1.002F;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    rows[i].bias = sum_over_lanes(rows[i].bias);
    rows[i].reach = kRounding * sqrtf(DIM * sum_over_lanes(squares[i]));
  }
}

/// How far a gate of a or b can open. The projection's weights make up for that, but fp16 lets them
/// do so only down to kShut. Below it a sigmoid is an exponential, so the bias is raised instead.
struct Opening {
  static constexpr float kShut = -9.6F;

  float bias;     ///< As it is packed.
  float widest;   ///< With that bias.
  float lowered;  ///< The true gate over the packed one.

  __device__ __forceinline__ explicit Opening(const FoldedRow& gate) {
    const bool is_raised = gate.bias + gate.reach < kShut;
    bias = is_raised ? kShut - gate.reach : gate.bias;
    widest = 1 / (1 + expf(is_raised ? -kShut : -gate.bias - gate.reach));
    lowered = is_raised ? expf(gate.bias - bias) * (1 + expf(bias)) / (1 + expf(gate.bias)) : 1;
  }
};

/// Returns the row's bias.
template <Packing kPacking>
__device__ __forceinline__ float pack_row_of_x(u8* packed, int row, const Weights& weights) {
  constexpr float kSmallestBound = 1e-15F;  // All zeros must not make a division by zero.
  constexpr int kSideRows = kPacking.side_chunks() * kPacking.chunk_rows;
  const int side = min(row / kSideRows, 2);
  const int within = row - side * kSideRows;
  const bool is_gate = side == 2 || within / 8 % 2 != 0;
  const bool is_wide = side == 2 && kForm.gates_after;
  const int channel = is_wide     ? column_at(within)
                      : side == 2 ? within
                                  : within / 16 * 8 + within % 8;
  const bool is_padding = channel >= (is_wide ? DIM : HIDDEN);
  const Linear gate = side == 0   ? weights.gates[0]
                      : side == 1 ? weights.gates[1]
                                  : weights.gates[2];
  const Linear linear = is_gate     ? gate
                        : side == 0 ? weights.projections[0]
                                    : weights.projections[1];
  FoldedRow rows[2] = {};
  if (!is_padding) fold(rows, {linear, gate}, channel, weights);
  const FoldedRow& own = rows[0];
  const Opening opening(rows[1]);

  float scale = kGateFactor;
  if (!is_gate && !is_padding) {
    // A gate's NaN reaches the values through this.
    const float bound = fmaxf(own.reach + fabsf(own.bias), kSmallestBound) * opening.widest;
    if (lane_id() == 0 && kPacking.chunk_rows == kSmallChunk)
      reinterpret_cast<PackedHeader*>(packed)->bound[side][channel] = bound * opening.lowered;
    scale = gated_bound() / bound;
  }
  constexpr int kOffset = kPacking.weight_offset(0);
  write_row<kPacking.of_x(kPacking.first_out_chunk())>(
      packed + kOffset, row, [&](int position) { return own(column_at(position)) * scale; });
  return (is_gate && side < 2 ? opening.bias : own.bias) * scale;
}

template <Packing kPacking>
__device__ __forceinline__ float pack_row_of_t(u8* packed, int row, const Linear& out) {
  constexpr int kOffset = kPacking.weight_offset(kPacking.first_out_chunk());
  const int column = column_at(row);
  const auto weight = [&](int channel) {
    return column < DIM && channel < HIDDEN ? to_float(out.matrix[column * HIDDEN + channel]) : 0;
  };
  float largest = 1e-30F;
#pragma unroll
  for (int first = 0; first < HIDDEN; first += 32)
    largest = fmaxf(largest, fabsf(weight(first + lane_id())));
  const float unit = power_of_two_below(max_over_lanes(largest)) * 0x1p-14F;
  if (lane_id() == 0 && kPacking.chunk_rows == kLargeChunk)
    reinterpret_cast<PackedHeader*>(packed)->out_unit[row] = unit;
  const float scale = 1 / unit;
  write_row<kPacking.of_t()>(packed + kOffset, row,
                             [&](int channel) { return weight(channel) * scale; });
  return column < DIM ? element_or(out.bias, column, 0) : 0;
}

template <Packing kPacking>
__device__ __forceinline__ void pack_row(u8* packed, int row, const Weights& weights) {
  constexpr int kRowsOfX = kPacking.first_out_chunk() * kPacking.chunk_rows;
  constexpr int kBiasOffset = kPacking.bias_offset(0);
  const float bias = row < kRowsOfX ? pack_row_of_x<kPacking>(packed, row, weights)
                                    : pack_row_of_t<kPacking>(packed, row - kRowsOfX, weights.out);
  if (lane_id() == 0) reinterpret_cast<float*>(packed + kBiasOffset)[row] = bias;
}

/// The layer norms' arrays and the biases may be null.
extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_pack(u8* packed, const NORM* norm_weight, const NORM* norm_bias, const WEIGHT* left_proj,
                const WEIGHT* right_proj, const WEIGHT* left_gate, const WEIGHT* right_gate,
                const WEIGHT* out_gate, const NORM* out_norm_weight, const NORM* out_norm_bias,
                const WEIGHT* to_out, const WEIGHT* left_proj_bias, const WEIGHT* right_proj_bias,
                const WEIGHT* left_gate_bias, const WEIGHT* right_gate_bias,
                const WEIGHT* out_gate_bias, const WEIGHT* to_out_bias, float epsilon) {
  let_next_kernel_start();
  constexpr Packing kSmall{kForm, kSmallChunk};
  constexpr Packing kLarge{kForm, kLargeChunk};
  const Weights weights{
      norm_weight,
      norm_bias,
      {{left_proj, left_proj_bias}, {right_proj, right_proj_bias}},
      {{left_gate, left_gate_bias}, {right_gate, right_gate_bias}, {out_gate, out_gate_bias}},
      {to_out, to_out_bias}};
  const int row = static_cast<int>(blockIdx.x) * (kPackThreads / 32) + warp_id();
  if (row < kSmall.rows()) {
    pack_row<kSmall>(packed, row, weights);
  } else if (row < kSmall.rows() + kLarge.rows()) {
    pack_row<kLarge>(packed, row - kSmall.rows(), weights);
  } else if (const int channel = thread_id(); channel < HIDDEN) {
    static_assert(kMaxHidden <= kPackThreads);
    auto& header = *reinterpret_cast<PackedHeader*>(packed);
    header.norm_weight[channel] = element_or(out_norm_weight, channel, 1);
    header.norm_bias[channel] = element_or(out_norm_bias, channel, 0);
    if (channel == 0) header.epsilon = epsilon;
  }
}

}  // namespace hone::trimul_op
