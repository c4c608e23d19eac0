// Prepares TriMul's weights on every call: fp16, in the order and layout of a SlabStream.
//
// The first layer norm's weight is folded into the front's rows, and its bias becomes one bias for
// each row. Rows of a and b are also scaled so that no value can exceed kPlaneBound.
//
// One warp packs one row: first the front's, then the back's. The last kMaskParts blocks find the
// largest value of the mask instead.
#include "common/elements.cuh"
#include "common/swizzle.cuh"
#include "trimul/tiles.cuh"

namespace hone::trimul_op {

constexpr FrontLayout kFront{.dim = DIM, .hidden = HIDDEN, .chunk_rows = FRONT_CHUNK};
constexpr BackLayout kBack{.dim = DIM, .hidden = HIDDEN, .chunk_rows = BACK_CHUNK};
constexpr int kPackWarps = kPackThreads / 32;
constexpr float kSmallestScale = 1e-15F;  // All zeros must not make a division by zero.

/// A warp writes one row of a stream; value_at(position) is asked for the padding too.
template <SlabStream kStream, class ValueAt>
__device__ __forceinline__ void write_row(u8* packed, int row, ValueAt value_at) {
  u8* chunk = packed + row / kStream.chunk_rows * kStream.slabs_per_chunk() * kStream.slab_bytes();
  const int lane = lane_id();
#pragma unroll
  for (int slab = 0; slab < kStream.slabs_per_chunk(); ++slab) {
    const int position = slab * kSlabDepth + 2 * lane;
    u8* unit = chunk + slab * kStream.slab_bytes() + swizzled(row % kStream.chunk_rows, lane / 4);
    reinterpret_cast<u32*>(unit)[lane % 4] = pack<f16>(value_at(position), value_at(position + 1));
  }
}

/// Which channel of which matrix a row of the front's stream is.
struct FrontRow {
  int side;  ///< 0 for a, 1 for b, 2 for the output gate.
  int channel;
  bool is_gate;

  __device__ __forceinline__ explicit FrontRow(int row) {
    constexpr int kSideRows = kFront.side_chunks() * FRONT_CHUNK;
    side = row / kSideRows;
    const int within = row % kSideRows;
    channel = side == 2 ? within : within / 16 * 8 + within % 8;
    is_gate = side == 2 || within / 8 % 2 != 0;
  }
};

/// `weights` is null for a row of padding.
__device__ __forceinline__ void pack_front_row(u8* packed, float* biases, Ranges* ranges, int row,
                                               const float* weights, const float* norm_weight,
                                               const float* norm_bias) {
  float squares = 0;
  float bias = 0;
  for (int column = lane_id(); weights != nullptr && column < DIM; column += 32) {
    const float folded = weights[column] * norm_weight[column];
    squares = fmaf(folded, folded, squares);
    bias = fmaf(weights[column], norm_bias[column], bias);
  }
  squares = sum_over_lanes(squares);
  bias = sum_over_lanes(bias);

  const FrontRow role(row);
  float scale = 0.5F;  // See gated() in front.cuh.
  if (!role.is_gate && weights != nullptr) {
    // By Cauchy-Schwarz, since a normalised row is at most sqrt(DIM) long.

    const float bound = fmaxf(sqrtf(DIM * squares) + fabsf(bias), kSmallestScale);
    if (lane_id() == 0) ranges->bound[role.side][role.channel] = bound;
    scale *= kPlaneBound / bound;
  }
  if (lane_id() == 0) biases[row] = bias * scale;
  write_row<kFront.stream()>(packed, row, [&](int position) {
    const int column = column_at(position);
    return weights != nullptr && column < DIM ? weights[column] * norm_weight[column] * scale : 0;
  });
}

__device__ __forceinline__ void scan_mask(Ranges* ranges, int part, const float* mask, i64 pairs) {
  __shared__ float largest_in_warp[kPackWarps];
  constexpr float kLargestFinite = 0x1.FFFFFEp127F;
  constexpr int kStride = kMaskParts * kPackThreads;
  float largest = mask == nullptr ? 1 : kSmallestScale;
  if (mask != nullptr) {
#pragma unroll 16
    for (i64 pair = part * kPackThreads + thread_id(); pair < pairs; pair += kStride) {
      const float size = fabsf(mask[pair]);
      largest = fmaxf(largest, size <= kLargestFinite ? size : 0);
    }
  }
  largest = max_over_lanes(largest);
  if (lane_id() == 0) largest_in_warp[thread_id() / 32] = largest;
  __syncthreads();
  if (thread_id() != 0) return;
  for (const float other : largest_in_warp) largest = fmaxf(largest, other);
  ranges->mask[part] = largest;
}

extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_pack(u8* front_weights, float* front_biases, u8* back_weights, Ranges* ranges,
                const float* mask, const float* norm_weight, const float* norm_bias,
                const float* left_proj, const float* right_proj, const float* left_gate,
                const float* right_gate, const float* out_gate, const float* to_out, i64 pairs) {
  let_next_kernel_start();
  constexpr int kFrontRows = kFront.stream().rows();
  constexpr int kRows = kFrontRows + kBack.stream().rows();
  const int row = static_cast<int>(blockIdx.x) * kPackWarps + warp_id();

  if (row < kFrontRows) {
    const FrontRow role(row);
    const float* left = role.is_gate ? left_gate : left_proj;
    const float* right = role.is_gate ? right_gate : right_proj;
    const float* matrix = role.side == 0 ? left : role.side == 1 ? right : out_gate;
    const float* weights = role.channel < HIDDEN ? matrix + role.channel * DIM : nullptr;
    pack_front_row(front_weights, front_biases, ranges, row, weights, norm_weight, norm_bias);
  } else if (row < kRows) {
    const int column = column_at(row - kFrontRows);
    write_row<kBack.stream()>(back_weights, row - kFrontRows, [&](int channel) {
      return column < DIM && channel < HIDDEN ? to_out[column * HIDDEN + channel] : 0;
    });
  } else {
    scan_mask(ranges, (row - kRows) / kPackWarps, mask, pairs);
  }
}

}  // namespace hone::trimul_op
