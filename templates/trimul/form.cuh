// The form of TriMul that a kernel is compiled for.
//
// Constants: DIM and HIDDEN; TYPE, of x and y; GATES_AFTER; PARTS, as in SlabStream.
#pragma once

#include "common/packed.cuh"
#include "common/warp.cuh"
#include "trimul/layout.hpp"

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

/// The weights carry the halves in sigmoid(g) = (1 + tanh(g / 2)) / 2.
__device__ __forceinline__ float gated(float half_value, float half_gate) {
  constexpr float kTwiceLog2E = 2.88539008F;
  if constexpr (PARTS == 1) return fmaf(half_value, fast_tanh(half_gate), half_value);
  return 2 * half_value * fast_reciprocal(1 + fast_exp2(-kTwiceLog2E * half_gate));
}

}  // namespace hone::trimul_op
