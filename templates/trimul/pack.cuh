// Packs TriMul's weights as layout.hpp says: fp16, in the order and layout of a SlabStream.
//
// The first layer norm's weight is folded into the rows that meet x, and its bias into their
// biases. Rows of a and b are also scaled so that no value can exceed kPlaneBound. One warp packs
// one row.
//
// Constants: as in form.cuh; WEIGHT, the type of the linear layers; NORM, that of the layer norms.
#include "common/swizzle.cuh"
#include "trimul/form.cuh"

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
  const Linear of_a = is_gate ? weights.gates[0] : weights.projections[0];
  const Linear of_b = is_gate ? weights.gates[1] : weights.projections[1];
  const Linear linear = side == 0 ? of_a : side == 1 ? of_b : weights.gates[2];

  const auto weight = [&](int column) {
    return is_padding || column >= DIM ? 0 : to_float(linear.matrix[channel * DIM + column]);
  };
  const auto folded = [&](int column) {
    return weight(column) * element_or(weights.norm_weight, min(column, DIM - 1), 1);
  };
  float squares = 0;
  float bias = is_padding || lane_id() != 0 ? 0 : element_or(linear.bias, channel, 0);
#pragma unroll 4
  for (int column = lane_id(); column < DIM; column += 32) {
    squares = fmaf(folded(column), folded(column), squares);
    bias = fmaf(weight(column), element_or(weights.norm_bias, column, 0), bias);
  }
  squares = sum_over_lanes(squares);
  bias = sum_over_lanes(bias);

  float scale = 0.5F;  // See gated().
  if (!is_gate && !is_padding) {
    // By Cauchy-Schwarz, since a normalised row is at most sqrt(DIM) long.
    const float bound = fmaxf(sqrtf(DIM * squares) + fabsf(bias), kSmallestBound);
    if (lane_id() == 0 && kPacking.chunk_rows == kSmallChunk)
      reinterpret_cast<PackedHeader*>(packed)->bound[side][channel] = bound;
    scale *= kPlaneBound / bound;
  }
  constexpr int kOffset = kPacking.weight_offset(0);
  write_row<kPacking.of_x(kPacking.first_out_chunk())>(
      packed + kOffset, row, [&](int position) { return folded(column_at(position)) * scale; });
  return bias * scale;
}

template <Packing kPacking>
__device__ __forceinline__ float pack_row_of_t(u8* packed, int row, const Linear& out) {
  constexpr int kOffset = kPacking.weight_offset(kPacking.first_out_chunk());
  const int column = column_at(row);
  write_row<kPacking.of_t()>(packed + kOffset, row, [&](int channel) {
    return column < DIM && channel < HIDDEN ? to_float(out.matrix[column * HIDDEN + channel]) : 0;
  });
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
