// The form of TriMul that a kernel is compiled for.
//
// Constants: DIM and HIDDEN; TYPE, of x and y; GATES_AFTER; PARTS, as in WeightStream.
#pragma once

#include "common/tile/packed.cuh"
#include "common/tile/reduce.cuh"
#include "trimul/kernels/layout.hpp"

namespace hone::trimul_op {

using Activation = TYPE;
constexpr int kRun = 16 / sizeof(Activation);
constexpr int kSpan = 4 * kRun;  ///< The columns that a quad moves at once.
constexpr Form kForm{DIM, HIDDEN, GATES_AFTER != 0, kRun, PARTS};
using Run = Packed<Activation, kRun>;

/// A lane reads or writes a run of neighbouring columns, but holds positions 2q, 2q + 1, 2q + 8 and
/// 2q + 9 of each 16. The weights are permuted to match: this is the column at a position.
__device__ __forceinline__ int column_at(int position) {
  const int in_run = position % kSpan / 8 * 2 + position % 2;
  return position / kSpan * kSpan + position % 8 / 2 * kRun + in_run;
}

/// The weights of a and b are scaled so that no gated value is larger. It keeps them under 4 for an
/// open gate, which leaves fp16 room to make up for a shut one.
__device__ __forceinline__ float gated_bound() { return 4 * sqrtf(DIM); }

struct MaskSize {
  float largest;
  bool is_soft;

  /// From what search_mask() left, `count` parts for each sample. The whole warp calls this.
  __device__ __forceinline__ static MaskSize of(const float* parts, int count, int sample) {
    float largest = 0;
    bool is_soft = false;
#pragma unroll
    for (int part = 0; part < kMaskParts; part += 32) {
      const float found = parts[sample * count + min(part + lane_id(), count - 1)];
      largest = fmaxf(largest, fabsf(found));
      is_soft |= found < 0;
    }
    return {max_over_lanes(largest), __any_sync(kAllLanes, is_soft) != 0};
  }
};

/// The factor that takes a sample's gated values up to the planes' bound.
__device__ __forceinline__ float mask_scale_of(const float* parts, int count, int sample) {
  return kPlaneBound / gated_bound() * fast_reciprocal(MaskSize::of(parts, count, sample).largest);
}

}  // namespace hone::trimul_op
