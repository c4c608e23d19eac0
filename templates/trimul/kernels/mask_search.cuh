// The size of a mask, which sets the scale of the planes.
//
// Constants: MASK, the element type.
#pragma once

#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"
#include "trimul/kernels/layout.hpp"

namespace hone::trimul_op {

/// A block finds the largest finite |mask| in one part. Each sample's `pairs` make `count` parts.
/// It stores that as a negative number if the part is soft: not all zeros and ones.
__device__ __forceinline__ void search_mask(float* parts, int part, const MASK* mask, int pairs,
                                            int count) {
  constexpr float kSmallest = 1e-15F;  // All zeros must not make a division by zero.
  constexpr float kLargestFinite = 0x1.FFFFFEp127F;
  float largest = mask == nullptr ? 1 : kSmallest;
  bool is_soft = false;
  if (mask != nullptr) {
    constexpr int kInFlight = 16;
    const MASK* own = mask + i64{part / count} * pairs;
    const int step = count * kPackThreads;
    for (int first = part % count * kPackThreads + thread_id(); first < pairs;
         first += kInFlight * step) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const float size = fabsf(to_float(own[min(first + i * step, pairs - 1)]));
        largest = fmaxf(largest, size <= kLargestFinite ? size : 0);
        is_soft |= size != 0 && size != 1;
      }
    }
  }
  is_soft = __syncthreads_or(is_soft ? 1 : 0) != 0;
  largest = max_over_block(largest);
  if (thread_id() == 0) parts[part] = is_soft ? -largest : largest;
}

}  // namespace hone::trimul_op
