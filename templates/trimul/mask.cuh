// Finds the largest finite |mask| in each of kMaskParts parts, a block to each.
//
// Constants: MASK, the element type.
#include "common/elements.cuh"
#include "common/warp.cuh"
#include "trimul/layout.hpp"

namespace hone::trimul_op {

extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_mask(float* parts, const MASK* mask, i64 pairs) {
  constexpr float kSmallest = 1e-15F;  // All zeros must not make a division by zero.
  constexpr float kLargestFinite = 0x1.FFFFFEp127F;
  let_next_kernel_start();
  float largest = mask == nullptr ? 1 : kSmallest;
  if (mask != nullptr) {
#pragma unroll 16
    for (i64 pair = blockIdx.x * kPackThreads + thread_id(); pair < pairs;
         pair += kMaskParts * kPackThreads) {
      const float size = fabsf(to_float(mask[pair]));
      largest = fmaxf(largest, size <= kLargestFinite ? size : 0);
    }
  }
  largest = max_over_block(largest);
  // It runs beside the pack kernel. The front waits only for this one, so this one waits for that.
  wait_for_previous_kernel();
  if (thread_id() == 0) parts[blockIdx.x] = largest;
}

}  // namespace hone::trimul_op
